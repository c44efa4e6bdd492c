import { someOf } from '../contract/core/lists.js';
import type { Desired } from '../contract/schemas/requests.js';
import type { Change } from '../contract/schemas/results.js';
import { isNewer, SUPERSEDED } from '../model/compare-and-set.js';
import { isInPlace, pathsOf } from '../model/fields.js';
import type { Basis, ControlPlane, PlanRow, Step } from '../model/inventory.js';
import { unapprovedOf } from './approval.js';
import { overrulesRecord } from './changes.js';
import { asPairs, digestOf } from './digest.js';

/** What an apply does for a plan's rows, in the order in which replacements must go. */
export function stepsOf(
  rows: PlanRow[],
  halfReplaced: { name: string }[],
  unhealthy: ControlPlane['unhealthy'],
): Step[] {
  const isUpgrading = rows.some(
    ({ change: { action, fields }, step }) =>
      action === 'replace' && step.role === 'control-plane' && fields.some(({ path }) => path === 'kubernetesVersion'),
  );
  const isIn = (some: { name: string }[], name: string): boolean => some.some((machine) => machine.name === name);
  const lost = unhealthy.filter(({ lostInstanceId }) => lostInstanceId);
  const rank = ({ name, role }: Step): number => {
    const inOrder = [lost, unhealthy, halfReplaced, [{ name }]];
    return role === 'control-plane' ? inOrder.findIndex((some) => isIn(some, name)) : inOrder.length;
  };

  return rows
    .filter(({ change, step }) => change.action !== 'none' || change.kind === 'pool' || step.isRevocable)
    .map(({ change: { kind, name, action }, step }): Step => ({
      kind,
      name,
      action: action === 'adopt' ? 'create' : action === 'recover' ? 'update' : action,
      ...step,
      ...(isUpgrading && action === 'create' && step.role === 'node' && { awaitsMasters: true }),
      ...(action === 'replace' && kind === 'machine' && isIn(unhealthy, name) && { isMending: true }),
    }))
    .sort((a, b) => rank(a) - rank(b));
}

/** A plan that is made late shows a newer request's work as something to undo. Such a step counts as overtaken. */
export function asOfRequest(row: PlanRow, requestedAt: number): PlanRow {
  const isLate = isNewer(row.found, requestedAt) && overrulesRecord(row.change);
  return isLate ? { ...row, step: { ...row.step, planned: SUPERSEDED } } : row;
}

// A change's id begins with its request's. That part need not be approved.

/** A digest of everything in a request that affects its plan. `poolData` has a digest of each pool's bootstrap data. */
export function requestIdOf(
  { cluster, machines = [], pools = [], prune = false }: Desired,
  poolData: unknown[],
): string {
  const entries = [...machines, ...pools].map((entry) => ({ ...entry, bootstrap: null, joinBootstrap: null }));
  return digestOf(asPairs([cluster, entries, prune, poolData])).slice(0, 8);
}

export function withRequestId(change: Change, requestId: string): Change {
  return change.id ? { ...change, id: `${requestId}-${change.id}` } : change;
}

/** Why an apply must not begin, if there is a reason. */
export function objectionTo(
  changes: Change[],
  desired: Desired,
  requestId: string,
  bases: (Basis | undefined)[] = [],
): string | undefined {
  const { allowReplace, approved, machines = [] } = desired;
  const replaced = changes.filter(({ action }) => action === 'replace');
  const adopted = replaced.filter(
    ({ kind, name }) => kind === 'machine' && machines.some((machine) => machine.name === name && machine.adopt),
  );
  const unapproved = approved ? unapprovedOf(changes, approved, bases) : [];

  if (unapproved.length > 0) {
    const steps = unapproved.map(({ action, kind, name }) => `${action} ${kind} ${name}`);
    const what = whatHasChanged(approved ?? [], requestId);
    return `${what} has changed since the plan was approved, and this would now ${someOf(steps, 10)}. Plan again.`;
  }
  if (replaced.length > 0 && !allowReplace)
    return `This would replace ${withFields(replaced)}. Set allowReplace if that is meant.`;
  if (adopted.length > 0)
    return `This would replace ${withFields(adopted)}, which needs bootstrap data in place of adopt.`;
  return undefined;
}

function whatHasChanged(approved: string[], requestId: string): string {
  const requestIds = approved.flatMap((id) => /^([0-9a-f]{8})(-|$)/.exec(id)?.[1] ?? []);
  if (requestIds.length === 0) return 'The cluster or the request';
  return requestIds.includes(requestId) ? 'The cluster' : 'The request';
}

function withFields(changes: Change[]): string {
  const described = changes.map(
    ({ kind, name, fields }) => `${kind} ${name} (${pathsOf(fields.filter((field) => !isInPlace(field)))})`,
  );
  return someOf(described, 10);
}
