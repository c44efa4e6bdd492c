import { loadCluster } from '../files.js';
import type { Flags } from '../flags.js';
import { print } from '../output/terminal.js';
import { withSession } from '../session.js';
import { requireWorker } from '../workers.js';

export async function kubeconfig(flags: Flags & { ttl?: string }): Promise<void> {
  const cluster = await loadCluster(flags);
  await withSession(async (session) => {
    const { millwright } = session;
    await requireWorker(session);
    const { kubeconfig: sealed } = await millwright.getKubeconfig({ cluster, ttl: flags.ttl });
    print((await millwright.openKubeconfig(sealed)).trimEnd().split('\n'));
  });
}
