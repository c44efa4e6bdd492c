import pLimit from 'p-limit';
import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { firstThatFit, uniqueBy } from '../../contract/lists.js';
import { memberName } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { asRemembered } from '../../model/cluster.js';
import { failure, reportFor } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import type { LetGo, Releasable, Released } from '../../model/inventory.js';
import type { ClusterRef, MachineRef } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { DATA_KINDS, ofKind } from '../../model/resources.js';
import { removeInBulk } from '../cleanup/remove.js';
import { removeEngineTags } from '../ec2/untag.js';
import type { Engine } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { withLock, write } from '../records/lock.js';
import { recordOf } from '../records/store.js';
import { readPromptly } from '../runtime/waiting.js';
import { knownUse } from './delete.js';
import { currentIncarnation, incarnationsOf, surveyCluster, type SurveyedMachine } from './survey.js';

const CONCURRENT_RELEASES = 16;

/** What `names` stand for, or with none the whole cluster. Fails if any of it cannot be let go. */
export async function findReleasable(engine: Engine, { cluster }: ClusterRef, names?: string[]): Promise<Releasable> {
  const survey = await readPromptly(engine, { cluster }, (aws) => surveyCluster(engine, aws, cluster));
  const isNamed = (name: string): boolean => names?.includes(name) ?? true;

  const machines = survey.machines.filter((machine) => isNamed(machine.name) && currentIncarnation(cluster, machine));
  for (const machine of machines) if (machine.record.queue.length === 0) refuseIfUnfinished(cluster, machine);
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

function refuseIfUnfinished(cluster: Cluster, surveyed: SurveyedMachine): void {
  const { machine, successor } = incarnationsOf(cluster, surveyed);
  if (!successor && machine?.stage !== 'making') return;
  const state = successor ? 'half replaced' : 'half made';
  throw failure('Conflict', `Machine ${surveyed.name} is ${state}. Finish that, or delete it, before it is released.`);
}

function liveInstancesOf({ name, instances }: SurveyedMachine): Released {
  return instances.filter((instance) => !isEnding(instance)).map(({ id }) => ({ name, instanceId: id }));
}

export async function letGoOfMachines(engine: Engine, { cluster }: ClusterRef, names: string[]): Promise<LetGo[]> {
  const limit = pLimit(CONCURRENT_RELEASES);
  const all = names.map((name) => limit(() => letGo(engine, { cluster, name })));
  // The locks are this activity's, so it must not end while any is held.
  await Promise.allSettled(all);
  return Promise.all(all);
}

async function letGo(engine: Engine, { cluster, name }: MachineRef): Promise<LetGo> {
  const aws = await engine.aws.open(cluster);
  const address = recordOf('machine', aws, cluster.name, name);
  return withLock(engine, address, 'clean', async ({ lease, ledger }) => {
    const {
      machines: [surveyed],
    } = await surveyCluster(engine, aws, cluster, { only: { machines: [name], pools: [] } });
    const machine = surveyed && currentIncarnation(cluster, surveyed);
    if (!machine) return { released: [], warnings: [] };
    refuseIfUnfinished(cluster, surveyed);

    const remembered = asRemembered(cluster, [machine.cluster]);
    const data = await removeInBulk(
      engine,
      { cluster: remembered },
      ofKind(machine.resources, ...DATA_KINDS),
      DEFAULT_CLEANUP,
    );
    const { warnings } = reportFor(remembered, data.flat());
    const instances = uniqueBy([...ofKind(machine.resources, 'instance'), ...surveyed.instances], ({ id }) => id);
    await removeEngineTags(
      engine,
      { cluster, name },
      { instances, allocations: ofKind(machine.resources, 'address', 'host') },
    );

    // Struck off as on purpose, so that an apply of the old files does not make a second master of this name.
    if (ledger.leftovers.every(({ forgiven }) => forgiven))
      await amendCluster(engine, aws, cluster.name, { strike: { machines: [name], isOnPurpose: true } });
    const retired = [...ledger.retired, machine.id, ...instances.map(({ id }) => `${machine.id}/${id}`)];
    await write(engine, address, {
      lease,
      ledger: { revision: ledger.revision + 1, leftovers: ledger.leftovers, retired, deletedAt: Date.now() },
    });
    const released = instances.filter(({ id }) => !surveyed.instances.some((one) => one.id === id && isEnding(one)));
    return { released: released.map(({ id }) => ({ name, instanceId: id })), warnings };
  });
}

/** After a release of the whole cluster. */
export async function forgetHooks(engine: Engine, { cluster }: ClusterRef, requestedAt: number): Promise<void> {
  const aws = await engine.aws.open(cluster);
  if ((await readCluster(engine, aws, cluster.name)).hooks)
    await amendCluster(engine, aws, cluster.name, { hooks: { value: false, requestedAt } });
}
