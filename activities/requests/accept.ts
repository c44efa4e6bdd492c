import { randomBytes } from 'node:crypto';
import { milliseconds, parseDuration } from '../../contract/core/duration.js';
import { DEFAULT_CLEANUP_MS } from '../../contract/core/limits.js';
import type {
  Bootstrap,
  CreateMachinesRequest,
  Desired,
  Hooks,
  MachineRequest,
  RequestOf,
  Rollout,
  WorkflowName,
} from '../../contract/schemas/requests.js';
import { withoutSealedParts } from '../../contract/sealed-parts.js';
import { namedInstanceId } from '../../contract/spec.js';
import { parseSealedRequest } from '../../contract/validation/index.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import { toError } from '../../model/failure.js';
import { isOwnRun } from '../../model/migration.js';
import {
  type AcceptedCreate,
  type AcceptedHooks,
  type AcceptedRequest,
  type AcceptedRollout,
  DEFAULT_ROLLOUT,
  DEFAULT_TTL_MS,
  drainTimeoutsOf,
  type RequestSource,
} from '../../model/requests.js';
import { specDigest } from '../../planning/digest.js';
import { fieldsOf } from '../../planning/fields.js';
import { launchDigestOf } from '../../planning/launch-form.js';
import { openPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { blamingJoinData } from '../runtime/failures.js';
import type { Past } from '../runtime/history.js';
import { recordedInput, recordedRequest, withKubeadmFacts } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { earlierRunOf, failureOfMaker, incarnationsOf, MAKERS, pastOfParts } from './earlier-run.js';

// These run as local activities. Their input is not recorded, so bootstrap data gets no second copy in the history.
// Their result is, so a change to validation or to a default cannot break the replay of a running workflow.

export async function acceptMachineRequest(engine: Engine, input: unknown): Promise<AcceptedCreate> {
  return acceptMachine(engine, await parseUnlessMoved(engine, 'createMachine', input));
}

export async function acceptReplacement(
  engine: Engine,
  input: unknown,
): Promise<AcceptedCreate & { rollout: AcceptedRollout }> {
  const { rollout, ...request } = await parseUnlessMoved(engine, 'replaceMachine', input);
  return { ...(await acceptMachine(engine, request)), rollout: acceptedRollout(engine, rollout) };
}

/** A request that an earlier release has accepted is not held to today's rules. */
async function parseUnlessMoved<W extends WorkflowName>(
  engine: Engine,
  workflow: W,
  input: unknown,
): Promise<RequestOf<W>> {
  const earlier = await earlierRunOf(engine, currentWorkflow());
  return earlier ? (withoutBlanks(input) as RequestOf<W>) : parseSealedRequest(workflow, input);
}

async function acceptMachine(engine: Engine, given: MachineRequest): Promise<AcceptedCreate> {
  const request = await withKubeadmFacts(engine, given);
  const earlier = await earlierRunOf(engine, currentWorkflow());
  if (earlier) return carryingOn(withDefaults(request, currentWorkflow(), engine.searchable), earlier);

  // Data that came with the request can be judged without AWS, and so at once.
  const { bootstrap, joinBootstrap } = request;
  if (bootstrap && !bootstrap.s3Uri) await openPayload(engine, request, bootstrap);
  if (joinBootstrap && !joinBootstrap.s3Uri) await openPayload(engine, request, joinBootstrap).catch(blamingJoinData);
  return { ...withDefaults(request, { ...currentWorkflow(), isNew: true }, engine.searchable), checksManager: true };
}

export async function acceptBatchMember(engine: Engine, source: RequestSource): Promise<AcceptedCreate> {
  const { onFailure } = (await recordedInput(engine, source)) as CreateMachinesRequest;
  const accepted = {
    ...withDefaults(await recordedRequest(engine, source), source, engine.searchable),
    isRevocable: onFailure === 'rollback',
  };
  const earlier = await earlierRunOf(engine, source);
  return earlier ? carryingOn(accepted, await pastOfParts(engine, earlier, MAKERS, accepted.name)) : accepted;
}

/** Tells a moved create or replacement what it has already made. One that was rolling back fails as it would have. */
function carryingOn(accepted: AcceptedCreate, past: Past): AcceptedCreate {
  const failure = failureOfMaker(past, accepted.name);
  if (failure) throw toError(failure);
  return { ...accepted, earlierIncarnations: incarnationsOf(past) };
}

/** The fields of all requests together. Each request has only some of them. */
type AnyRequest = Pick<Desired, 'cluster'> &
  Partial<
    Desired &
      RequestOf<'createMachines'> &
      RequestOf<'deleteMachines'> &
      RequestOf<'scalePool'> &
      RequestOf<'auditCluster'> &
      RequestOf<'awaitHealthy'> &
      RequestOf<'deleteBootstrapBucket'>
  >;

export async function acceptRequest(engine: Engine, workflow: WorkflowName, input: unknown): Promise<AcceptedRequest> {
  const request = (await parseUnlessMoved(engine, workflow, input)) as AnyRequest;
  const {
    cluster,
    name = '',
    names,
    machines,
    replicas = 0,
    fix = false,
    onFailure = 'keep',
    force = false,
    timeouts = {},
  } = request;
  const rollout = acceptedRollout(engine, {
    healthy: request.timeout,
    ...request.rollout,
    drain: timeouts.drain ?? request.rollout?.drain,
  });
  // A name that a moved delete has finished with may be a newer request's by now.
  const earlier = await earlierRunOf(engine, currentWorkflow());
  const { parts = [] } = earlier ?? {};
  const finished = new Set(parts.flatMap(({ subject, hasSucceeded }) => (hasSucceeded ? subject : [])));
  return {
    cluster: withoutSealedParts(cluster),
    name,
    replicas,
    fix,
    shrink: request.shrink,
    dryRun: request.dryRun,
    takeOver: request.takeOver,
    checksManager: !earlier && checksManager(workflow, request),
    onFailure,
    rollout: { ...rollout, heedsPauseFrom: HEEDS_PAUSE_FROM[workflow]?.() },
    names: names ? [...new Set(names)].filter((one) => !finished.has(one)) : machines?.map((machine) => machine.name),
    cleanupOptions: {
      force,
      drainMs: rollout.drainMs,
      cleanupMs: timeouts.cleanup ? milliseconds(timeouts.cleanup) : DEFAULT_CLEANUP_MS,
    },
    searchable: engine.searchable,
  };
}

/** The requests that change nothing in AWS, and those that learn who manages the cluster from their own survey. */
const UNCHECKED: WorkflowName[] = [
  ...(['listMachines', 'describeMachine', 'awaitHealthy', 'listSnapshots', 'getKubeconfig', 'checkAccount'] as const),
  ...(['setHooks', 'pauseCluster', 'resumeCluster', 'reportNodes', 'reportDisruption'] as const),
  ...(['planCluster', 'applyCluster', 'restoreCluster', 'releaseMachines'] as const),
];

function checksManager(workflow: WorkflowName, { fix = false, dryRun }: AnyRequest): boolean {
  if (UNCHECKED.includes(workflow) || isOwnRun(workflow, currentWorkflow().workflowId)) return false;
  return workflow === 'auditCluster' ? fix : !dryRun;
}

/** Any pause stops an apply. A roll that names its pool is stopped only by a later one, as the person on call may need it. */
const HEEDS_PAUSE_FROM: Partial<Record<WorkflowName, () => number>> = { applyCluster: () => 0, replacePool: Date.now };

function acceptedRollout(
  { settings }: Engine,
  { healthy, drain, maxSurge, maxUnavailable, hooks }: Rollout = {},
): AcceptedRollout {
  return {
    healthyMs: healthy ? milliseconds(healthy) : DEFAULT_ROLLOUT.healthyMs,
    drainMs: drain ? milliseconds(drain) : DEFAULT_ROLLOUT.drainMs,
    masterDrainMs: drain ? milliseconds(drain) : settings.masterDrainMs,
    maxSurge,
    maxUnavailable,
    ...(hooks === false ? { skipsHooks: true } : { hooks: hooks && acceptedHooks(hooks) }),
  };
}

export function acceptedHooks({ timeout = '15m', heartbeat = '', ...names }: Hooks): AcceptedHooks {
  return { ...names, timeoutMs: milliseconds(timeout), heartbeatMs: parseDuration(heartbeat) };
}

export function ttlOf(bootstrap: Bootstrap | undefined): number {
  return bootstrap?.ttl ? milliseconds(bootstrap.ttl) : DEFAULT_TTL_MS;
}

export function withDefaults(request: MachineRequest, source: RequestSource, searchable: boolean): AcceptedCreate {
  const { bootstrap, joinBootstrap, timeouts, adopt, by, reason, ...machine } = request;
  return {
    ...machine,
    source,
    incarnation: newIncarnation(),
    digest: specDigest(request.role, request.spec),
    fields: fieldsOf(request),
    launchDigest: launchDigestOf(request),
    adopts: adopt ? namedInstanceId(request.spec) : undefined,
    ttlMs: ttlOf(bootstrap),
    capacityMs: milliseconds(timeouts?.capacity ?? '5m'),
    readyMs: milliseconds(timeouts?.ready ?? '10m'),
    drainTimeouts: drainTimeoutsOf(timeouts),
    warnings: requestWarnings(request),
    searchable,
  };
}

/** Starts with the time, so that the incarnations of a name sort by age. */
function newIncarnation(): string {
  return Date.now().toString(36).padStart(9, '0') + randomBytes(8).toString('hex');
}

function requestWarnings({ spec }: MachineRequest): string[] {
  const ignored = (['secretPrefix', 'secretCount'] as const).filter((field) => spec.cloudInit?.[field]);
  return ignored.map((field) => `spec.cloudInit.${field} is ignored: the engine names and counts its own secrets`);
}
