import { loadCluster } from '../files.js';
import type { Flags } from '../flags.js';
import { report } from '../output/results.js';
import { runAll, runAndPrint, type Start } from '../run.js';
import { withSession } from '../session.js';

export async function pause(flags: Flags): Promise<void> {
  const cluster = await loadCluster(flags);
  const outcome = `Cluster ${cluster.name} is paused. Nothing heals or rolls, and applies are refused, until \`millwright resume\`.`;
  await send({ workflow: 'pauseCluster', request: { cluster } }, flags, outcome);
}

export async function resume(flags: Flags): Promise<void> {
  const cluster = await loadCluster(flags);
  await send({ workflow: 'resumeCluster', request: { cluster } }, flags, `Cluster ${cluster.name} is not paused.`);
}

export async function reportDisruption(
  flags: Flags & { reason: string; deadline?: string },
  [instanceId = '']: string[],
): Promise<void> {
  const { reason, deadline } = flags;
  const request = { cluster: await loadCluster({ ...flags, name: undefined }), instanceId, reason, deadline };
  const outcome = `Reported ${instanceId}. It is ignored unless it is an instance of cluster ${request.cluster.name}.`;
  await send({ workflow: 'reportDisruption', request }, flags, outcome);
}

/** Runs a request whose result is one sentence to a person. */
function send(start: Start, flags: Flags, outcome: string): Promise<void> {
  return withSession(async (session) => {
    if (flags.wait === false) await runAndPrint(session, [start], flags);
    else report(await runAll(session, [start], flags), flags, () => [outcome]);
  });
}
