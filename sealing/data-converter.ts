import { pathToFileURL } from 'node:url';
import type { DataConverter } from '@temporalio/common';

/** The `dataConverter` export of the module that `MILLWRIGHT_DATA_CONVERTER` names, if it names one. */
export async function readDataConverter(env: NodeJS.ProcessEnv): Promise<DataConverter | undefined> {
  const path = env.MILLWRIGHT_DATA_CONVERTER;
  if (!path) return undefined;
  const refuse = (why: string): never => {
    throw new Error(`MILLWRIGHT_DATA_CONVERTER: ${path} ${why}`);
  };
  const { dataConverter } = (await import(pathToFileURL(path).href).catch((error: unknown) =>
    refuse(`cannot be loaded: ${String(error)}`),
  )) as { dataConverter?: DataConverter };
  // Temporal would ignore any other export, such as a bare codec, and send payloads unencoded.
  const { payloadCodecs, payloadConverterPath, failureConverterPath } = dataConverter ?? {};
  return payloadCodecs?.length || payloadConverterPath || failureConverterPath
    ? dataConverter
    : refuse('must export `dataConverter`, such as { payloadCodecs: [codec] }');
}
