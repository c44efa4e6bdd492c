import { Context } from '@temporalio/activity';
import type { Role } from '../../contract/schemas/requests.js';
import { asRemembered, isBare } from '../../model/cluster.js';
import { assumeRegistered, type ClusterRef, hasNothingLeft, type Ledger, type MachineRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import type { Claimant, Lease, WriteAhead } from '../../model/record.js';
import type { Engine } from '../engine.js';
import { startOfWorkflow } from '../runtime/executions.js';
import { unlessCancelled } from '../runtime/waiting.js';
import { amendCluster, addToClusterOrUnlock, readCluster } from './cluster.js';
import { acquire, type Held, write } from './lock.js';
import { changeRecord, leasedRecord, readRecord, recordOf } from './store.js';

/** Queues for a machine's lock. A create is then enrolled, and a delete is told what the records remember. */
export async function claimMachine(
  engine: Engine,
  ref: MachineRef,
  intent: Claimant['intent'],
  abort?: Abort,
  create?: { role: Role; requestedAt: number },
): Promise<Held<'machine'> & Partial<ClusterRef>> {
  const { cluster, name } = ref;
  const aws = await unlessCancelled(engine.aws.open(cluster));
  const address = recordOf('machine', aws, cluster.name, name);
  if (intent === 'create' && !(await readRecord(engine, address)).ledger.machine) {
    await engine.aws.admitMachine(aws, Context.current().cancellationSignal);
  }
  const held = await acquire(engine, address, { intent }, abort);
  const { machine } = held.ledger;

  if (intent === 'create') {
    const requestedAt = create?.requestedAt ?? (await startOfWorkflow(engine));
    // Its workflow is about to give way to the delete, which an enrolment would undo in the cluster's record.
    if (create && requestedAt < (held.ledger.deletedAt ?? 0)) return held;
    const machines = { [name]: machine?.role ?? create?.role ?? 'node' };
    await addToClusterOrUnlock(engine, aws, ref, held.lease, { cluster, machines, requestedAt });
    return held;
  }
  const isDescribed = !isBare(cluster) || (machine && !isBare(machine.cluster));
  const remembered = asRemembered(cluster, [
    isDescribed ? machine?.cluster : (await readCluster(engine, aws, cluster.name)).cluster,
  ]);
  if (machine && intent === 'delete') assumeRegistered(machine, remembered);
  return { ...held, cluster: remembered };
}

export async function saveRecord(engine: Engine, ref: MachineRef, lease: Lease, ledger: Ledger): Promise<void> {
  await write(engine, leasedRecord<'machine'>(ref, lease), { lease, ledger });
  if (!lease.kind) await keepInClusterRecord(engine, ref, ledger);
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

export async function releaseMachine(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  ledger: Ledger,
  readyAfterMs?: number,
  masterHasRun?: boolean,
): Promise<void> {
  if (masterHasRun) await noteStarterRan(engine, ref);
  const address = leasedRecord<'machine'>(ref, lease);
  const { claimant } = lease;
  if (hasNothingLeft(ledger))
    await removeFromClusterRecord(engine, ref, lease, claimant.intent === 'delete' && ledger.retired.length > 0);
  else if (!lease.kind || claimant.intent === 'clean') await keepInClusterRecord(engine, ref, ledger);
  await changeRecord(engine, address, { write: { by: claimant, ledger }, leave: claimant.runId });
  const instanceId = ledger.machine?.ready?.machine.instanceId;
  if (readyAfterMs === undefined || !instanceId) return;
  engine.telemetry.machineReady({
    cluster: ref.cluster.name,
    machine: ref.name,
    instanceId,
    seconds: readyAfterMs / 1000,
  });
}

async function noteStarterRan(engine: Engine, { cluster, name }: MachineRef): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const { starter } = await readCluster(engine, aws, cluster.name);
  if (starter?.name === name && !starter.hasRun) await amendCluster(engine, aws, cluster.name, { ran: name });
}

/** Only while the lock is held, or it could undo the enrolment of the next create. A cluster's delete does it in bulk. */
async function removeFromClusterRecord(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  isOnPurpose: boolean,
): Promise<void> {
  const aws = await engine.aws.open(ref.cluster);
  const { machines, deletes } = await readCluster(engine, aws, ref.cluster.name);
  if (deletes.length > 0 || !(isOnPurpose || Object.hasOwn(machines, ref.name))) return;
  const { queue } = await readRecord(engine, leasedRecord(ref, lease));
  if (queue[0]?.runId === lease.claimant.runId)
    await amendCluster(engine, aws, ref.cluster.name, { strike: { machines: [ref.name], isOnPurpose } });
}

/** For a machine that came on record with no claim to enrol it: from its tags, or under a lease of 0.1.0. */
async function keepInClusterRecord(engine: Engine, { cluster, name }: MachineRef, { machine }: Ledger): Promise<void> {
  const aws = await engine.aws.open(cluster);
  if (!machine || Object.hasOwn((await readCluster(engine, aws, cluster.name)).machines, name)) return;
  await amendCluster(engine, aws, cluster.name, {
    enrol: { machines: { [name]: machine.role }, requestedAt: Date.now() },
  });
}
