import { isOwnRun, REVISION, revisionIn } from '../../model/migration.js';
import { type Rig, type Servers, startRig } from '../support/rig.js';
import { buildRelease } from './release.js';

/** A rig whose worker is a release's, and that release's client. */
export async function startOnRelease(servers: Servers, commit: string) {
  const release = await buildRelease(commit);
  const rig = await startRig(servers, {}, { command: release.command });
  const { Millwright } = await import(release.library);
  const connection = { address: rig.settings.TEMPORAL_ADDRESS };
  const old = await Millwright.connect({ connection, taskQueue: rig.taskQueue, sealKeys: rig.sealKey });
  return { rig, release, old };
}

/** Kills the release's worker. Today's client then takes each `operation`, while it is still the release's run. */
export async function stopRelease(rig: Rig, held: object) {
  await rig.worker.kill();
  for (const one of Object.values(held))
    if (one.operation) one.operation = await rig.millwright.attach(one.operation.workflowId);
}

export async function runsOn({ temporal, taskQueue }: Rig, filter: string) {
  const runs = [];
  for await (const run of temporal.workflow.list({ query: `TaskQueue = '${taskQueue}' AND ${filter}` })) runs.push(run);
  return runs;
}

/** The records and children that are open and still an earlier release's. */
export async function unmoved(rig: Rig) {
  return (await runsOn(rig, "ExecutionStatus = 'Running'"))
    .filter(({ type, workflowId, memo }) => isOwnRun(type, workflowId) && revisionIn(memo) < REVISION)
    .map(({ workflowId }) => workflowId);
}
