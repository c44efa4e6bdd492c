import pLimit from 'p-limit';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, uniqueBy } from '../../contract/core/lists.js';
import { memberName } from '../../contract/core/pools.js';
import { asRemembered, listsAny } from '../../model/cluster.js';
import { failure, reportFor } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import type { Forgotten, Releasable, Released } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, type MachineRef, retire } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { DATA_KINDS, ofKind } from '../../model/resources.js';
import { managedRefusal } from '../../planning/manager.js';
import { removeInBulk } from '../cleanup/remove.js';
import { removeEngineTags } from '../ec2/untag.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { withLock, write } from '../records/lock.js';
import { recordOf } from '../records/store.js';
import { readPromptly } from '../runtime/waiting.js';
import { knownUse, surveyCluster, type SurveyedMachine, surveyMachines } from '../surveys/survey.js';

const CONCURRENT_RELEASES = 16;

/** Resolves `names`, or with none the whole cluster, to what a release forgets. Fails if any of it is unfinished. */
export async function findReleasable(engine: Engine, { cluster }: ClusterRef, names?: string[]): Promise<Releasable> {
  const survey = await readPromptly(engine, { cluster }, surveyCluster);
  const { managedBy, ledger } = survey;
  if (managedBy) {
    if (names || !listsAny(ledger))
      throw failure('Conflict', managedRefusal(cluster.name, managedBy, listsAny(ledger)));
    const warning = `the Temporal namespace ${managedBy} manages the cluster, so it is forgotten here, and AWS is left alone`;
    return { isAnothers: true, machines: [], pools: [], instances: [], buckets: [], warnings: [warning] };
  }
  const isNamed = (name: string): boolean => names?.includes(name) ?? true;
  const machines = survey.machines.filter(({ name, current }) => isNamed(name) && current);
  for (const machine of machines) if (!machine.lockedFor) refuseIfUnfinished(machine);
  const pools = survey.pools.flatMap(({ name, state }) => {
    const ids = state.members.map(({ id }) => id).filter((id) => isNamed(name) || isNamed(memberName(name, id)));
    const isWhole = isNamed(name) && !isEmptyPool(state.ledger);
    return isWhole || ids.length > 0 ? [{ name, ids, isWhole }] : [];
  });
  const instances = [
    ...machines.flatMap(liveInstancesOf),
    ...pools.flatMap(({ name, ids }) => ids.map((instanceId) => ({ name: memberName(name, instanceId), instanceId }))),
  ];
  const found = new Set([...machines, ...pools, ...instances].map(({ name }) => name));

  return {
    machines: machines.map(({ name }) => name),
    pools: pools.map(({ name, ids, isWhole }) => ({ name, only: isWhole ? undefined : ids })),
    instances: firstThatFit(instances, MAX_LIST_BYTES / 2),
    buckets: names ? [] : knownUse(cluster, survey).buckets,
    warnings: (names ?? []).flatMap((name) =>
      found.has(name) ? [] : `cluster ${cluster.name} has no machine or pool named ${name}`,
    ),
  };
}

function refuseIfUnfinished({ name, life }: SurveyedMachine): void {
  if (life !== 'replacing' && life !== 'creating') return;
  const state = life === 'replacing' ? 'half replaced' : 'half made';
  throw failure('Conflict', `Machine ${name} is ${state}. Finish that, or delete it, before it is released.`);
}

function liveInstancesOf({ name, instances }: SurveyedMachine): Released {
  return instances.filter((instance) => !isEnding(instance)).map(({ id }) => ({ name, instanceId: id }));
}

export async function forgetMachines(engine: Engine, { cluster }: ClusterRef, names: string[]): Promise<Forgotten[]> {
  const limit = pLimit(CONCURRENT_RELEASES);
  const all = names.map((name) => limit(() => forgetMachine(engine, { cluster, name })));
  // The locks are this activity's, so it must not end while any is held.
  await Promise.allSettled(all);
  return Promise.all(all);
}

async function forgetMachine(engine: Engine, ref: MachineRef): Promise<Forgotten> {
  const { cluster, name } = ref;
  const session = await openCluster(engine, ref);
  const address = recordOf('machine', session.aws, cluster.name, name);
  return withLock(engine, address, 'clean', async ({ lease, ledger }) => {
    const [surveyed] = await surveyMachines(session, [name]);
    if (!surveyed?.current) return { released: [], warnings: [] };
    refuseIfUnfinished(surveyed);
    const { id: incarnation, resources } = surveyed.current;

    const remembered = asRemembered(cluster, [surveyed.current.cluster]);
    const data = await removeInBulk(engine, { cluster: remembered }, ofKind(resources, ...DATA_KINDS), DEFAULT_CLEANUP);
    const { warnings } = reportFor(remembered, data.flat());
    const instances = uniqueBy([...ofKind(resources, 'instance'), ...surveyed.instances], ({ id }) => id);
    await removeEngineTags(engine, ref, { instances, allocations: ofKind(resources, 'address', 'host') });

    const after = { ...ledger, revision: ledger.revision + 1, machine: undefined, deletedAt: Date.now() };
    const retired = instances.map(({ id }) => ({ id, incarnation }));
    retire(after, surveyed.current, retired);
    // A released machine counts as deleted on purpose, so that the old files cannot make a second master of this name.
    if (hasNothingLeft(after)) await amendCluster(session, { strike: { machines: [name], isOnPurpose: true } });
    await write(engine, address, { lease, ledger: after });
    const released = instances.filter(({ id }) => !surveyed.instances.some((one) => one.id === id && isEnding(one)));
    return { released: released.map(({ id }) => ({ name, instanceId: id })), warnings };
  });
}
