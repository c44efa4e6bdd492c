import { hasEnded } from '../contract/core/ec2.js';
import { groupBy, someOf } from '../contract/core/lists.js';
import type { Machine } from '../contract/schemas/results.js';

// What a delete would do to the control plane, judged from a listing. A half replaced master is listed once for each instance.

export function isMaster({ role, instanceId }: Machine): boolean {
  return role === 'control-plane' && instanceId !== '';
}

/** The masters' instances, less an installer's bootstrap machine. That has their role, and only its name tells it apart. */
export function etcdMembersIn(machines: Machine[]): Machine[] {
  const masters = machines.filter(isMaster);
  const [bootstrap, another] = new Set(masters.map(({ name }) => name).filter((name) => /(^|-)bootstrap$/.test(name)));
  return another ? masters : masters.filter(({ name }) => name !== bootstrap);
}

/** Whether the cluster has masters, and none would be left to run or to be started. */
export function endsCluster(machines: Machine[], names: string[]): boolean {
  const masters = machines.filter(isMaster);
  return masters.length > 0 && masters.every(({ name, state }) => names.includes(name) || hasEnded(state));
}

/**
 * How deleting `names` could end the quorum or the cluster, if it could. `alsoGoing` are the names that other deletes have.
 * Nobody here knows which instances have joined etcd, so any may count against the quorum, and only a sure vote counts for it.
 */
export function threatToControlPlane(machines: Machine[], names: string[], alsoGoing: string[]): string | undefined {
  const lost = machines.filter((one) => isMaster(one) && names.includes(one.name) && !hasEnded(one.state));
  if (lost.length === 0) return undefined;
  const without = `Without ${someOf([...new Set(lost.map(({ name }) => name))], 5, ', ')}`;
  if (endsCluster(machines, names)) return `${without}, the cluster would have no master.`;

  // Deleting only stopped masters costs no vote now, but starting the others must still make a quorum.
  const countsStopped = lost.every(isStopped);
  const staysUp = (master: Machine): boolean =>
    ![...names, ...alsoGoing].includes(master.name) &&
    (master.phase === undefined || master.phase === 'replacing') &&
    (master.state === 'running' || (countsStopped && isStopped(master)));
  const members = etcdMembersIn(machines);
  const votes = [...groupBy(members, ({ name }) => name).values()].filter((instances) =>
    instances.every(staysUp),
  ).length;
  const total = votes + members.filter((member) => !staysUp(member)).length;
  if (votes * 2 > total) return undefined;
  return `${without}, etcd could count on only ${votes} of ${total} control-plane instances, which is no quorum.`;
}

function isStopped({ state }: Machine): boolean {
  return state === 'stopped' || state === 'stopping';
}
