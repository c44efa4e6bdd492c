import { RequestError } from '../../contract/core/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import type { StoredData } from '../../model/resources.js';
import { seal } from '../../sealing/seal.js';
import { AwsError, ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { readConsole } from '../ec2/console.js';
import { statusChecksOf, targetHealthOf } from '../ec2/health.js';
import type { Engine } from '../engine.js';
import { readPromptly } from '../runtime/waiting.js';
import { storeHolding } from '../stores/index.js';
import { listVersions } from '../stores/s3.js';
import { findMachine } from '../surveys/find-machine.js';
import { readBootSigns } from './boot-signs.js';
import { explain, tryBriefly } from './checklist.js';
import { hintsFrom } from './hints.js';

/** Returns all that AWS shows of one machine. The console is always read for the hints, and is returned only sealed. */
export async function diagnoseMachine(
  engine: Engine,
  { cluster, name }: { cluster: Cluster; name: string },
  withConsole: boolean,
): Promise<ResultOf<'describeMachine'>> {
  const { aws, found } = await readPromptly(engine, { cluster }, async (session) => ({
    aws: session.aws,
    found: await findMachine(session, name),
  }));
  if (!found) {
    const where = `in account ${aws.account} and ${aws.region}`;
    throw RequestError.at('name', `cluster ${cluster.name} has no machine named ${name} ${where}`);
  }
  const { machine, instance, registrations, data, dataExpiredAt, losses } = found;

  const warnings = [...machine.warnings];
  async function readOrWarn<T>(what: string, call: () => Promise<T>): Promise<T | undefined> {
    try {
      return await tryBriefly(engine, call);
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      warnings.push(`${what} could not be read: ${explain(error)}`);
      return undefined;
    }
  }
  const [status, targets = [], output, isListed] = await Promise.all([
    instance && readOrWarn('status checks', async () => (await statusChecksOf(aws, [instance.id])).get(instance.id)),
    readOrWarn('target health', () => targetHealthOf(aws, registrations)),
    instance && readOrWarn('the console', () => readConsole(aws, instance.id)),
    data && readOrWarn('the store', () => isInStore(aws, data.resource)),
  ]);

  // A machine deletes its own secrets without telling its record, so the store is asked. But Secrets Manager's listing
  // lags, so a new machine's secrets count as stored even if they are not listed.
  const mayLag =
    data?.resource.kind === 'secret' && Date.now() - (instance?.launchedAt ?? Date.now()) < engine.settings.lagWindowMs;
  const stored = data !== undefined && (isListed !== false || mayLag);
  const diagnosis = {
    statusChecks: status?.statusChecks ?? {},
    events: status?.events ?? [],
    targets,
    bootstrap: {
      stored,
      store: data && (data.resource.kind === 'object' ? 's3' : storeHolding(data.resource).id),
      expiresAt: stored && data.expiresAt ? new Date(data.expiresAt).toISOString() : undefined,
    },
  };
  const { code: stateCode, message = '' } = instance?.stateReason ?? {};
  const boot = output && readBootSigns(output.toString());
  return {
    ...machine,
    ...diagnosis,
    warnings,
    stateReason: stateCode && (message.includes(stateCode) ? message : `${stateCode}: ${message}`),
    hints: hintsFrom({ ...diagnosis, machine, stateCode, dataExpiredAt, boot, now: Date.now() }),
    console: withConsole && output ? await seal(output, engine.keys) : undefined,
    losses,
  };
}

async function isInStore(aws: Aws, data: StoredData): Promise<boolean> {
  if (data.kind !== 'object') return (await storeHolding(data).list(aws, `${data.prefix}/`)).length > 0;
  const versions = await listVersions(aws, data.bucket, data.key).catch(ignoring('not-found'));
  return versions?.some(({ key, isMarker }) => key === data.key && !isMarker) ?? false;
}
