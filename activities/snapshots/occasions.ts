import { namesOf } from '../../contract/core/lists.js';
import { asFailure, toError } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { isRestoring } from '../../model/restore.js';
import { type ComingChange, hasSnapshots, SCHEDULED } from '../../model/snapshots.js';
import { mayBeWorking } from '../../planning/health.js';
import { isSnapshotDue } from '../../planning/snapshots.js';
import { type Engine, openCluster } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { readPromptly } from '../runtime/waiting.js';
import { healthOfMasters } from '../surveys/control-plane.js';
import { surveyMasters } from '../surveys/survey.js';
import { takeSnapshot } from './take.js';

// The snapshots that nobody has asked for by name.

/** The watch's reading of the record may be older than the last snapshot, or than a restore. */
export async function saveIfDue(engine: Engine, ref: ClusterRef): Promise<void> {
  const ledger = await readCluster(await openCluster(engine, ref));
  if (ledger.cluster && isSnapshotDue(ledger, Date.now()))
    await takeSnapshot(engine, { cluster: ledger.cluster }, { reason: SCHEDULED });
}

/** Saves etcd if the change is to masters, and returns warnings. If that fails, only dead masters may be changed. */
export async function saveBeforeChange(engine: Engine, ref: ClusterRef, change: ComingChange): Promise<string[]> {
  const { what, joining = [], leaving = [] } = change;
  const ledger = await readCluster(await openCluster(engine, ref));
  if (!hasSnapshots(ref.cluster, ledger) || isRestoring(ledger)) return [];
  if (joining.length === 0 && leaving.every((name) => ledger.machines[name] === 'node')) return [];
  const changed = await readPromptly(engine, ref, async (session) => {
    const { machines } = await surveyMasters(session);
    const masters = machines.filter(
      ({ current }) => current?.role === 'control-plane' && current.stage === 'established',
    );
    return [...new Set([...joining, ...leaving.filter((one) => masters.some(({ name }) => name === one))])];
  });
  if (changed.length === 0) return [];

  try {
    const reason = `before ${what} of ${namesOf(changed.map((name) => ({ name })))}`;
    return (await takeSnapshot(engine, ref, { reason })).warnings;
  } catch (error) {
    const cause = asFailure(error);
    if (!cause) throw error;
    const health = await readPromptly(engine, ref, async (session) =>
      healthOfMasters(session, await surveyMasters(session)),
    );
    const dead = health.filter((master) => changed.includes(master.name) && !mayBeWorking(master));
    if (dead.length === changed.length) return [`no snapshot was taken first: ${cause.message}`];
    const waysOut = [
      'Then send the request again. To do without snapshots, apply the files without cluster.snapshots.',
      ...(dead.length > 0 ? [`${namesOf(dead)} does not work, and can be replaced by name meanwhile.`] : []),
    ];
    const message = `The control plane was not changed, since a snapshot comes first. ${cause.message} ${waysOut.join(' ')}`;
    throw toError({ ...cause, message });
  }
}
