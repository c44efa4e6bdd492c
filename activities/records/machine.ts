import { Context } from '@temporalio/activity';
import type { Role } from '../../contract/schemas/requests.js';
import { asRemembered, isBare } from '../../model/cluster.js';
import { assumeRegistered, type ClusterRef, hasNothingLeft, type Ledger, type MachineRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import type { Claimant, Lease, WriteAhead } from '../../model/record.js';
import { type Engine, openCluster } from '../engine.js';
import { unlessCancelled } from '../runtime/waiting.js';
import { addToClusterOrUnlock, amendCluster, readCluster } from './cluster.js';
import { acquire, type Held, write } from './lock.js';
import { leasedRecord, readRecord, recordOf, writeRecord } from './store.js';

/** Waits for a machine's lock. A create is added to the cluster's record, and other claims get the cluster as it is remembered. */
export async function claimMachine(
  engine: Engine,
  ref: MachineRef,
  intent: Claimant['intent'],
  abort?: Abort,
  create?: { role: Role; requestedAt: number },
): Promise<Held<'machine'> & Partial<ClusterRef>> {
  const { cluster, name } = ref;
  const session = await unlessCancelled(openCluster(engine, ref));
  const address = recordOf('machine', session.aws, cluster.name, name);
  const before = intent === 'create' ? await readRecord(engine, address) : undefined;
  if (before && !before.ledger.machine)
    await engine.aws.admitMachine(session.aws, Context.current().cancellationSignal);
  const held = await acquire(engine, address, { intent }, { abort, isNew: before && !before.run });
  const { machine, deletedAt = 0 } = held.ledger;
  if (create) {
    const { role, requestedAt } = create;
    // A later delete has overtaken this create, which is about to stop. Adding its name would undo that delete's removal.
    if (requestedAt < deletedAt) return held;
    const machines = { [name]: machine?.role ?? role };
    await addToClusterOrUnlock(session, name, held.lease, { cluster, machines, requestedAt });
    return held;
  }
  const isDescribed = !isBare(cluster) || (machine && !isBare(machine.cluster));
  const remembered = asRemembered(cluster, [isDescribed ? machine?.cluster : (await readCluster(session)).cluster]);
  if (machine && intent === 'delete') assumeRegistered(machine, remembered);
  return { ...held, cluster: remembered };
}

export async function saveRecord(engine: Engine, ref: MachineRef, lease: Lease, ledger: Ledger): Promise<void> {
  await write(engine, leasedRecord<'machine'>(ref, lease), { lease, ledger });
}

/** Makes an activity save the ledger that comes with its first argument before it acts. */
export function savingFirst<Subject extends MachineRef, Rest extends unknown[], Result>(
  activity: (engine: Engine, subject: Subject, ...rest: Rest) => Promise<Result>,
): (engine: Engine, subject: Subject & WriteAhead, ...rest: Rest) => Promise<Result> {
  return async (engine, subject, ...rest) => {
    if (subject.ahead) await saveRecord(engine, subject, subject.ahead.lease, subject.ahead.ledger);
    return activity(engine, subject, ...rest);
  };
}

/** Saves the ledger, brings the cluster's record into line with it, and releases the machine's lock. */
export async function releaseMachine(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  ledger: Ledger,
  readyAfterMs?: number,
  masterHasRun?: boolean,
): Promise<void> {
  const { claimant } = lease;
  if (masterHasRun) await noteStarterRan(engine, ref);
  if (hasNothingLeft(ledger))
    await removeFromClusterRecord(engine, ref, lease, claimant.intent === 'delete' && ledger.retired.length > 0);
  else if (claimant.intent === 'clean') await keepInClusterRecord(engine, ref, ledger);
  await writeRecord(engine, leasedRecord<'machine'>(ref, lease), {
    write: { by: claimant, ledger },
    leave: claimant.runId,
  });

  const instanceId = ledger.machine?.ready?.machine.instanceId;
  if (readyAfterMs === undefined || !instanceId) return;
  const seconds = readyAfterMs / 1000;
  engine.telemetry.machineReady({ cluster: ref.cluster.name, machine: ref.name, instanceId, seconds });
}

async function noteStarterRan(engine: Engine, ref: MachineRef): Promise<void> {
  const session = await openCluster(engine, ref);
  const { starter } = await readCluster(session);
  if (starter?.name === ref.name && !starter.hasRun) await amendCluster(session, { ran: ref.name });
}

/** Acts only while the lock is held, or it could remove the name that the next create has added. A cluster's delete removes names in bulk. */
async function removeFromClusterRecord(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  isOnPurpose: boolean,
): Promise<void> {
  const session = await openCluster(engine, ref);
  const { machines, deletes } = await readCluster(session);
  if (deletes.length > 0 || !(isOnPurpose || Object.hasOwn(machines, ref.name))) return;
  const { queue } = await readRecord(engine, leasedRecord(ref, lease));
  if (queue[0]?.runId === lease.claimant.runId)
    await amendCluster(session, { strike: { machines: [ref.name], isOnPurpose } });
}

/** Adds a machine that no create's claim has added to the cluster's record, such as one that was found by its tags. */
async function keepInClusterRecord(engine: Engine, ref: MachineRef, { machine }: Ledger): Promise<void> {
  const session = await openCluster(engine, ref);
  if (!machine || Object.hasOwn((await readCluster(session)).machines, ref.name)) return;
  await amendCluster(session, { enrol: { machines: { [ref.name]: machine.role }, requestedAt: Date.now() } });
}
