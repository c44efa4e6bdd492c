import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { asRemembered } from '../../model/cluster.js';
import { isDisowned, isEnding } from '../../model/instance.js';
import type { ClusterContents, ClusterMachine, Finished } from '../../model/inventory.js';
import { type ClusterRef, hasNothingLeft, instanceOf, isOnRecord, type Ledger, retire } from '../../model/ledger.js';
import { isEmptyPool } from '../../model/pool.js';
import type { CleanupOutcome, Removable } from '../../model/removal.js';
import { condenseChunks } from '../../model/reports.js';
import { DATA_KINDS, ofKind, REGISTRATION_KINDS, type Resource } from '../../model/resources.js';
import { tryToRemove } from '../cleanup/remove.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { readRecord, recordOf, writeRecord } from '../records/store.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { knownUse, rememberedCluster, surveyCluster, type SurveyedMachine } from '../surveys/survey.js';

/**
 * Returns the machines and pools that a cluster's delete has to visit. It also writes: it removes the other names from the
 * cluster's record, which needs no lock behind the fence. If EC2 cannot be searched, the delete's last search reports that.
 */
export async function fenceAndListMachines(
  engine: Engine,
  ref: ClusterRef,
  liveOnly: boolean,
): Promise<ClusterContents> {
  const session = await openCluster(engine, ref);
  // A fence can be lost when two workers open the record at once, and 0.1.0's deletes raised none.
  const { deletes } = await readCluster(session);
  if (!deletes.some(({ runId }) => runId === currentWorkflow().runId))
    await amendCluster(session, { fence: currentWorkflow() });

  const survey = await surveyCluster(session, { liveOnly, toleratesAwsErrors: true });
  const machines = survey.machines.flatMap((machine) => {
    const { name, record, instances } = machine;
    const live = instances.filter(({ state }) => state !== 'terminated');
    if (!record.isOpen && hasNothingLeft(record.ledger) && live.length === 0) return [];
    const isKnown = record.ledger.machine !== undefined && live.every(({ id }) => isOnRecord(record.ledger, id));
    return [
      {
        name,
        isOnRecord: isKnown,
        terminable: terminableInstance(machine),
        isPlain: isKnown && isPlain(record.ledger),
      },
    ];
  });
  const pools = survey.pools
    .filter(({ record, state }) => record.isOpen || !isEmptyPool(record.ledger) || state.members.length > 0)
    .map(({ name }) => name);

  const busy = new Set(machines.map(({ name }) => name));
  const strike = {
    machines: Object.keys(survey.ledger.machines).filter((name) => !busy.has(name)),
    pools: survey.ledger.pools.filter((name) => !pools.includes(name)),
  };
  if (strike.machines.length + strike.pools.length > 0) await amendCluster(session, { strike });
  return { machines, pools, cluster: rememberedCluster(ref.cluster, survey), ...knownUse(ref.cluster, survey) };
}

/** The instance's id, if its machine is finished and on record, nobody holds its lock, and it has no balancer to leave first. */
function terminableInstance({ record, lockedFor, instance }: SurveyedMachine): string | undefined {
  const { machine } = record.ledger;
  if (lockedFor || machine?.stage !== 'established' || ofKind(machine.resources, ...REGISTRATION_KINDS).length > 0)
    return undefined;
  // Without `ready`, a master may be in balancers that its ledger does not list.
  if (machine.role === 'control-plane' && !machine.ready) return undefined;
  if (!instance || isEnding(instance) || isDisowned(instance, machine.cluster.name)) return undefined;
  // A record may list a storage driver's volume as the instance's own. The machine's own delete looks before it reports.
  const { keptVolumeIds = [] } = instanceOf(machine) ?? {};
  return keptVolumeIds.every((id) => instance.keptVolumeIds?.includes(id)) ? instance.id : undefined;
}

function isPlain({ machine, successor, leftovers }: Ledger): boolean {
  const { resources = [] } = machine ?? {};
  const isSimple = (resource: Resource): boolean =>
    resource.kind === 'instance' ? !resource.keptVolumeIds : ofKind([resource], ...DATA_KINDS).length > 0;
  return (
    !successor && leftovers.length === 0 && ofKind(resources, 'instance').length === 1 && resources.every(isSimple)
  );
}

const CONCURRENT_CALLS = 8;

/** An instance that takes longer than this to end is left to a workflow of its own. */
const LONGEST_WAIT_MS = 3 * 60_000;

/**
 * Waits until plain machines' instances have ended, and removes their stored data. It takes no locks: behind the fence
 * nothing new is made, and a second removal is harmless. It tries only briefly, since a machine's own delete tries again.
 */
export async function finishTerminations(
  engine: Engine,
  { cluster }: ClusterRef,
  machines: ClusterMachine[],
  cleanupMs: number,
): Promise<Finished[]> {
  const aws = await engine.aws.open(cluster);
  const limit = pLimit(CONCURRENT_CALLS);
  const deadline = Date.now() + Math.min(cleanupMs, LONGEST_WAIT_MS);

  async function finish({ name, terminable = '' }: ClusterMachine): Promise<Finished> {
    const { ledger } = await limit(() => readRecord(engine, recordOf('machine', aws, cluster.name, name)));
    const { machine, revision } = ledger;
    const instance = instanceOf(machine);
    if (!machine || instance?.id !== terminable || !isPlain(ledger)) return { name, entries: [] };
    const remove = (resource: Removable): Promise<CleanupOutcome> =>
      tryToRemove(engine, asRemembered(cluster, [machine.cluster]), resource, {
        cleanupMs: deadline - Date.now(),
        terminating: [terminable],
        briefly: true,
      });
    const outcomes = await Promise.all([remove(instance), limit.map(ofKind(machine.resources, ...DATA_KINDS), remove)]);
    const entries = condenseChunks(outcomes.flat().flatMap((outcome) => outcome.entries)).map((entry) => ({
      ...entry,
      machine: name,
    }));
    const gone = entries.filter(({ outcome }) => outcome !== 'left-behind');
    return { name, entries: gone, revision: gone.length === entries.length ? revision : undefined };
  }
  return Promise.all(machines.map(finish));
}

/** Forgets machines whose resources are all gone, and returns their names. A record that is locked, or has changed, is left. */
export async function closeRecords(
  engine: Engine,
  { cluster }: ClusterRef,
  finished: Omit<Finished, 'entries'>[],
  deletedAt: number,
): Promise<string[]> {
  const aws = await engine.aws.open(cluster);
  const by = { ...currentWorkflow(), intent: 'delete' as const };
  const closed = await pLimit(CONCURRENT_CALLS).map(finished, async ({ name, revision }) => {
    const address = recordOf('machine', aws, cluster.name, name);
    const { ledger } = await readRecord(engine, address);
    if (!ledger.machine || ledger.revision !== revision) return [];
    retire(ledger, ledger.machine, ofKind(ledger.machine.resources, 'instance'));
    Object.assign(ledger, {
      revision: revision + 1,
      deletedAt: Math.max(ledger.deletedAt ?? 0, deletedAt),
      writeId: randomUUID(),
    });
    const receipt = await writeRecord(engine, address, { write: { by, ledger }, leave: by.runId });
    return receipt.ledger.writeId === ledger.writeId ? [name] : [];
  });
  return closed.flat();
}
