import { randomBytes } from 'node:crypto';
import { namedInstanceId } from '../../contract/candidates.js';
import { milliseconds } from '../../contract/duration.js';
import { DEFAULT_CLEANUP_MS } from '../../contract/limits.js';
import type { DeleteClusterRequest, MachineRequest, WorkflowName } from '../../contract/schemas/requests.js';
import { parseRequest } from '../../contract/validation/index.js';
import type { AcceptedCreate, AcceptedRequest, RequestSource } from '../../model/requests.js';
import { specDigest } from '../../planning/digest.js';
import { openPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';

// These run as local activities. Their input is not recorded, so bootstrap data gets no second copy in the history.
// Their result is, so a change to validation or to a default cannot break the replay of a running workflow.

export async function acceptMachineRequest(engine: Engine, input: unknown): Promise<AcceptedCreate> {
  const request = parseRequest('createMachine', input);
  // Data that came with the request can be judged without AWS, and so at once.
  if (request.bootstrap && !request.bootstrap.s3Uri) await openPayload(engine, request.cluster, request.bootstrap);
  return withDefaults(request, currentWorkflow(), engine.searchable);
}

export async function acceptBatchMember(engine: Engine, source: RequestSource): Promise<AcceptedCreate> {
  return withDefaults(await recordedRequest(engine, source), source, engine.searchable);
}

export function acceptRequest(
  engine: Engine,
  workflow: Exclude<WorkflowName, 'createMachine'>,
  input: unknown,
): AcceptedRequest {
  const request = parseRequest(workflow, input);
  const { force = false, timeouts = {} } = request as DeleteClusterRequest;
  return {
    cluster: request.cluster,
    name: ('name' in request ? request.name : undefined) ?? '',
    names:
      'machines' in request
        ? request.machines?.map(({ name }) => name)
        : 'names' in request
          ? request.names
          : undefined,
    fix: 'fix' in request && request.fix === true,
    onFailure: ('onFailure' in request ? request.onFailure : undefined) ?? 'keep',
    removal: {
      force,
      drainMs: milliseconds(timeouts.drain ?? '0s'),
      cleanupMs: timeouts.cleanup ? milliseconds(timeouts.cleanup) : DEFAULT_CLEANUP_MS,
    },
    searchable: engine.searchable,
  };
}

export function withDefaults(request: MachineRequest, source: RequestSource, searchable: boolean): AcceptedCreate {
  const { bootstrap, timeouts, adopt, ...machine } = request;
  return {
    ...machine,
    source,
    // Starts with the time, so that the incarnations of a name sort by age.
    incarnation: Date.now().toString(36).padStart(9, '0') + randomBytes(8).toString('hex'),
    digest: specDigest(request.role, request.spec),
    adopts: adopt ? namedInstanceId(request.spec) : undefined,
    ttlMs: milliseconds(bootstrap?.ttl ?? '1h'),
    capacityMs: milliseconds(timeouts?.capacity ?? '5m'),
    readyMs: milliseconds(timeouts?.ready ?? '10m'),
    warnings: requestWarnings(request),
    searchable,
  };
}

function requestWarnings({ bootstrap, spec }: MachineRequest): string[] {
  const ignored = (['secretPrefix', 'secretCount'] as const).filter((field) => spec.cloudInit?.[field]);
  return [
    ...(bootstrap?.text ? ["bootstrap.text is recorded in Temporal's history as plain text; send it sealed"] : []),
    ...ignored.map((field) => `spec.cloudInit.${field} is ignored: the engine names and counts its own secrets`),
  ];
}
