import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import { MillwrightError } from '../../client/errors.js';
import type { HookContext } from '../../client/hooks.js';
import { plainLine } from '../../contract/core/workflows.js';
import type { Machine } from '../../contract/schemas/results.js';
import type { Access, Adapter } from '../../kubernetes/adapter.js';
import type { HookSet } from '../../kubernetes/hook-set.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { isRestoring } from '../../model/restore.js';
import { onBehalfOfAll } from '../aws/calls.js';
import { type Engine, openCluster } from '../engine.js';
import { requireKeys } from '../keys/held.js';
import { explainWait, reportInHeartbeats } from '../runtime/waiting.js';
import { machinesIn } from '../surveys/listing.js';
import { instancesOf } from '../surveys/restore.js';
import { type Survey, surveyCluster } from '../surveys/survey.js';

// How the worker itself reaches the API of a cluster whose keys it holds. Each cluster has its own clients, and each hook is
// an activity of its own, so a cluster that is down holds up no other.

export interface ClusterAccess {
  access: Access;
  hooks: HookSet;
}

const connections = new LRUCache<string, ClusterAccess>({ max: 200 });

export async function accessTo(engine: Engine, ref: ClusterRef): Promise<ClusterAccess> {
  const session = await openCluster(engine, ref);
  const { aws, cluster } = session;
  const { id, keys, endpoint } = await requireKeys(session);
  // The Kubernetes client takes a second to load, and many workers never need it.
  const [{ connectAsAdministrator }, { hookSetFor }] = await Promise.all([
    import('../../kubernetes/api.js'),
    import('../../kubernetes/hook-set.js'),
  ]);
  const key = [aws.account, aws.region, cluster.name, cluster.identity?.roleArn, endpoint, id].join();
  const known = connections.get(key);
  if (known) return known;

  const access: Access = {
    api: connectAsAdministrator(endpoint, keys.ca),
    machines: () => onBehalfOfAll(async () => clusterMachinesIn(await surveyCluster(await openCluster(engine, ref)))),
    log: (line) => engine.telemetry.adapterActed(cluster.name, line),
    outageAdvice: `If the worker cannot reach ${endpoint}, run \`millwright hooks --kubeconfig\` where it can be reached`,
  };
  const opened = { access, hooks: hookSetFor(access, engine.keys) };
  connections.set(key, opened);
  return opened;
}

/** The masters that a restore has stopped were never in the etcd that it has started. */
function clusterMachinesIn(survey: Survey): Machine[] {
  const former = isRestoring(survey.ledger) ? instancesOf(survey, survey.ledger.restore?.former) : [];
  return machinesIn(survey).filter(({ instanceId }) => !former.includes(instanceId));
}

/** Runs steps of the adapter that are no hook, and shows in the workflow's progress what they wait for. */
export async function withAdapter<T>(
  engine: Engine,
  ref: ClusterRef,
  deadline: number,
  toFailure: (lastReason: string) => Error,
  work: (adapter: Adapter) => Promise<T>,
): Promise<T> {
  const { access } = await accessTo(engine, ref);
  const timeout = AbortSignal.timeout(Math.max(1, deadline - Date.now()));
  let reason = 'the API has not answered';
  const report = (text: string): void => void explainWait(engine, (reason = text));
  return asActivity(({ signal }) => work({ ...access, signal: AbortSignal.any([signal, timeout]), report })).catch(
    (error: unknown) => Promise.reject(timeout.aborted ? toFailure(reason) : (error as Error)),
  );
}

const LONGEST_TEXT = 1000;

/** Runs the adapter's work in this activity. A refusal of the adapter's is not retried. */
export async function asActivity<T>(work: (context: HookContext) => Promise<T>): Promise<T> {
  const signal = Context.current().cancellationSignal;
  try {
    return await work({ signal, report: (text) => reportInHeartbeats(plainLine(text, LONGEST_TEXT)) });
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof MillwrightError ? failure('HookFailed', plainLine(error.message, LONGEST_TEXT)) : error;
  }
}
