import { Context } from '@temporalio/activity';
import pLimit from 'p-limit';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import { isEnding } from '../../model/instance.js';
import type { CleanupOutcome, CleanupTerms, Removable } from '../../model/removal.js';
import { condenseChunks } from '../../model/reports.js';
import { ofKind, REGISTRATION_KINDS, resourceIds } from '../../model/resources.js';
import { AwsError, isAws } from '../aws/errors.js';
import { addresses } from '../ec2/addresses.js';
import { adoptionTagsRemover } from '../ec2/adoption.js';
import { allocationRemover } from '../ec2/allocations.js';
import { registrationRemover } from '../ec2/balancers.js';
import { hosts } from '../ec2/hosts.js';
import { checkStillOurs } from '../ec2/protection.js';
import { instanceRemover } from '../ec2/terminate.js';
import type { Engine } from '../engine.js';
import { alreadyGone } from '../runtime/failures.js';
import { CannotRemove, type Remover, type RemoverContext, retryLimitFor, SlowShutdown } from '../runtime/remover.js';
import { explainWait, isFirstAttempt, keepTrying, NotYet } from '../runtime/waiting.js';
import { chunksRemover } from '../stores/index.js';
import { objectRemover } from '../stores/s3.js';

const REMOVERS: { [Kind in Removable['kind']]: Remover<Removable & { kind: Kind }> } = {
  instance: instanceRemover,
  object: objectRemover,
  secret: chunksRemover,
  parameter: chunksRemover,
  address: allocationRemover(addresses),
  host: allocationRemover(hosts),
  target: registrationRemover,
  'classic-target': registrationRemover,
  tags: adoptionTagsRemover,
};

const CONCURRENT_REMOVALS = 16;

/** Removes one resource, or reports why it could not. It fails only with `NotFound`, which the workflow counts as success. */
export async function removeResource(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  resource: Removable,
  terms: CleanupTerms,
): Promise<CleanupOutcome> {
  const { isMissing, ...outcome } = await tryToRemove(engine, cluster, resource, terms);
  if (isMissing) throw alreadyGone(`${resource.kind} ${resourceIds(resource).join(', ')}`);
  return outcome;
}

/** Removes many resources in one activity, to spare the history. Returns one list of entries for each resource. */
export function removeInBulk(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  resources: Removable[],
  terms: CleanupTerms,
): Promise<CleanupEntry[][]> {
  const deadline = Date.now() + terms.cleanupMs;
  return pLimit(CONCURRENT_REMOVALS).map(resources, async (resource) => {
    Context.current().cancellationSignal.throwIfAborted();
    const { entries } = await tryToRemove(engine, cluster, resource, { ...terms, cleanupMs: deadline - Date.now() });
    return condenseChunks(entries);
  });
}

export async function tryToRemove(
  engine: Engine,
  cluster: Cluster,
  resource: Removable,
  terms: CleanupTerms,
): Promise<CleanupOutcome & { isMissing?: boolean }> {
  const parts: RemoverContext['parts'] = new Map();
  const entries = (rest: Pick<CleanupEntry, 'outcome' | 'reason' | 'awsCode'>): CleanupEntry[] =>
    resourceIds(resource).map((id) => ({ kind: resource.kind, id, ...(parts.get(id) ?? rest) }));
  const remover = REMOVERS[resource.kind] as Remover<Removable>;
  let tryOnce: ReturnType<typeof remover> | undefined;
  let mayHaveActed = false;
  const limit = retryLimitFor(cluster, resource.kind, terms);
  const [guarded] = ofKind([resource], 'instance', ...REGISTRATION_KINDS);

  try {
    // The look has the whole time even in a brief attempt, or an instance could be terminated before it is deregistered.
    const seen = guarded && (await checkStillOurs(engine, cluster, guarded, { ...terms, deadline: limit.deadline }));
    const outcome = await keepTrying(engine, limit, async () => {
      const aws = await engine.aws.open(cluster);
      tryOnce ??= remover({ aws, settings: engine.settings, force: terms.force ?? false, parts }, resource);
      return tryOnce().catch(async (error: unknown) => {
        if (error instanceof SlowShutdown && terms.slowShutdown === 'leave') return 'deleted' as const;
        if (error instanceof SlowShutdown && terms.slowShutdown === 'wait') await explainWait(engine, error.message);
        mayHaveActed ||= isAws(error, 'unknown');
        throw error;
      });
    });
    const showsDisks = resource.kind === 'instance' && seen && !isEnding(seen);
    return { entries: entries({ outcome }), ...(showsDisks && { keptVolumeIds: seen.keptVolumeIds ?? [] }) };
  } catch (error) {
    if (isAws(error, 'not-found')) return { entries: entries({ outcome: 'already-gone' }), isMissing: true };
    if (!(error instanceof AwsError || error instanceof NotYet || error instanceof CannotRemove)) throw error;
    if (!terms.briefly) engine.telemetry.leftBehind(resource.kind);
    const refusal = error instanceof CannotRemove ? error.refusal : error instanceof AwsError ? error : undefined;
    return {
      entries: entries({ outcome: 'left-behind', reason: error.message, awsCode: refusal?.code }),
      awsCode: refusal?.code,
      isUntouched:
        (!tryOnce && (isFirstAttempt() || error instanceof CannotRemove)) ||
        (refusal?.isTransient === false && !mayHaveActed),
    };
  }
}
