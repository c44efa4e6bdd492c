import { GetConsoleOutputCommand } from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/core/failures.js';
import type { ClusterRef } from '../../model/ledger.js';
import { seal } from '../../sealing/seal.js';
import { AwsError, ignoring } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';

/** Only Nitro instances have live output. The others have what EC2 posted at the last change of state. */
export async function readConsole({ clients: { ec2 } }: Aws, InstanceId: string): Promise<Buffer> {
  const live = await ec2
    .send(new GetConsoleOutputCommand({ InstanceId, Latest: true }))
    .catch(ignoring('invalid', 'Unsupported'));
  const { Output = '' } = live?.Output ? live : await ec2.send(new GetConsoleOutputCommand({ InstanceId }));
  return Buffer.from(Output, 'base64');
}

/** Small enough that a hundred failures fit in their group's result. */
const TAIL_BYTES = 4096;

/** The end of an instance's console output, sealed. It is tried only once, since a rollback is waiting. */
export async function consoleTail(
  engine: Engine,
  { cluster }: ClusterRef,
  instanceId: string,
): Promise<string | undefined> {
  try {
    const output = await readConsole(await engine.aws.open(cluster), instanceId);
    return output.length > 0 ? await seal(output.subarray(-TAIL_BYTES), engine.keys) : undefined;
  } catch (error) {
    if (error instanceof AwsError || error instanceof RequestError) return undefined;
    throw error;
  }
}
