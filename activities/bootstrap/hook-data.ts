import { checkDelivery } from '../../bootstrap/delivery.js';
import { userDataFormatOf } from '../../contract/bootstrap.js';
import { formatDuration } from '../../contract/core/duration.js';
import { describeProblems, RequestError } from '../../contract/core/failures.js';
import { MAX_REQUEST_BYTES } from '../../contract/core/limits.js';
import { type Bootstrap, bootstrapSchema } from '../../contract/schemas/requests.js';
import type { HookLaunch } from '../../contract/schemas/results.js';
import { dataSourceProblems } from '../../contract/validation/machine-rules.js';
import { isObject, schemaProblems, under, withoutBlanks } from '../../contract/validation/parse.js';
import { failure } from '../../model/failure.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import { seal } from '../../sealing/seal.js';
import type { Engine } from '../engine.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { dataFor, loadPayload, openPayload } from './payload.js';

// Bootstrap data on its way to `beforeLaunch`, and back.

/** Leaves room in the hook's argument for its list of machines. */
const LONGEST_SEALED = MAX_REQUEST_BYTES - 400_000;

export async function describeLaunch(
  engine: Engine,
  { name, role, kubernetesVersion, source, capacityMs, readyMs }: AcceptedCreate,
  { kind, count }: Pick<HookLaunch, 'kind' | 'count'>,
  { healthyMs }: AcceptedRollout,
): Promise<HookLaunch> {
  const { format, data, clusterConfiguration } = await loadPayload(engine, source);
  const { ttl, s3Uri } = dataFor(await recordedRequest(engine, source), source) ?? {};
  const sealed = await seal(data, engine.keys);
  const bootstrap = s3Uri && sealed.length > LONGEST_SEALED ? { format, ttl, s3Uri } : { format, ttl, sealed };
  return {
    kind,
    name,
    role,
    kubernetesVersion,
    count,
    bootstrap,
    clusterConfiguration:
      clusterConfiguration && (await seal(Buffer.from(JSON.stringify(clusterConfiguration)), engine.keys)),
    within: formatDuration(capacityMs + readyMs + healthyMs),
  };
}

/** The data that `beforeLaunch` returned, if any. Fails as `HookFailed` if no machine could use it. */
export async function dataFromHook(
  engine: Engine,
  request: AcceptedCreate,
  result: unknown,
): Promise<Bootstrap | undefined> {
  const { spec, source } = request;
  const returned = isObject(result) ? withoutBlanks(result.bootstrap ?? undefined) : undefined;
  if (returned === undefined) return undefined;
  const refuse = (why: string): never => {
    throw failure('HookFailed', `Hook beforeLaunch returned data that cannot be launched: ${why}.`, {
      hook: { name: 'beforeLaunch', timedOut: false },
    });
  };
  const problems = [...under('bootstrap', schemaProblems(bootstrapSchema, returned)), ...dataSourceProblems(returned)];
  if (problems.length > 0) refuse(describeProblems(problems));
  const bootstrap = returned as Bootstrap;
  if (bootstrap.text) refuse("it is not sealed. Its text is now in Temporal's history, so rotate any secret in it");

  const given = dataFor(await recordedRequest(engine, source), source);
  const format = userDataFormatOf(given?.format, spec);
  if (bootstrap.format !== format) refuse(`its format is ${bootstrap.format}, and the request's is ${format}`);
  try {
    const payload = await openPayload(engine, request, bootstrap);
    checkDelivery(payload, spec);
    if (payload.start?.effect === 'starts') refuse(`it would start a new cluster (\`${payload.start.command}\`)`);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    refuse(error.message);
  }
  return { ttl: given?.ttl, ...bootstrap };
}
