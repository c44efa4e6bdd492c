import { checkBootstrapData } from '../../client/manifests/data-checks.js';
import { prepareRequest } from '../../client/prepare.js';
import { translating } from '../../client/translate.js';
import { loadFiles, requireFiles } from '../files.js';
import type { FileFlags } from '../flags.js';
import { pointingAtFiles } from '../locate.js';
import { printJson, warn } from '../output/terminal.js';

/** A file with one machine's request keeps its shape. Any other becomes a request for many. */
export async function seal(flags: FileFlags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  const wanted = manifests.desiredRequest();
  warn([...manifests.warnings, ...(await checkBootstrapData(manifests))]);
  const sealing = translating(() => prepareRequest('applyCluster', wanted, process.env.MILLWRIGHT_SEAL_KEYS));
  const { machines = [], pools = [], ...shared } = await pointingAtFiles(manifests, sealing);
  const [machine] = machines;
  printJson(
    machine && manifests.isOneRequest
      ? { ...shared, ...machine, bootstrap: machine.bootstrap ?? shared.bootstrap }
      : { ...shared, machines, pools: pools.length > 0 ? pools : undefined, onFailure: manifests.onFailure() },
  );
}
