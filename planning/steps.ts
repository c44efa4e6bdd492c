import type { PlanRow, Step } from '../model/inventory.js';

/** What an apply does for a plan's rows, in the order in which replacements must go. */
export function stepsOf(rows: PlanRow[], halfReplaced: { name: string }[], unhealthy: { name: string }[]): Step[] {
  const isUpgrading = rows.some(
    ({ change: { action, fields }, step }) =>
      action === 'replace' && step.role === 'control-plane' && fields.some(({ path }) => path === 'kubernetesVersion'),
  );
  const rank = ({ name, role }: Step): number => {
    const isIn = (some: { name: string }[]): boolean => some.some((machine) => machine.name === name);
    return role !== 'control-plane' ? 3 : isIn(halfReplaced) ? 0 : isIn(unhealthy) ? 1 : 2;
  };

  return rows
    .filter(({ change, step }) => change.action !== 'none' || change.kind === 'pool' || step.isRevocable)
    .map(({ change: { kind, name, action }, step }): Step => ({
      kind,
      name,
      action: action === 'adopt' ? 'create' : action === 'recover' ? 'update' : action,
      ...step,
      ...(isUpgrading && action === 'create' && step.role === 'node' && { awaitsMasters: true }),
    }))
    .sort((a, b) => rank(a) - rank(b));
}
