import { addonWarnings, checkBootstrapData, checkRequestSize } from '../../client/manifests/data-checks.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { capped, describeProblem } from '../../client/manifests/problems.js';
import { prepareRequest } from '../../client/prepare.js';
import type { Pool } from '../../contract/schemas/requests.js';
import { loadFiles, requireFiles, withFileLines } from '../files.js';
import type { Flags } from '../flags.js';
import { problemLine } from '../output/failure.js';
import { printData } from '../output/results.js';
import { count, print, printJson, say, tableOf, warn } from '../output/terminal.js';

/** A machine or a pool, as the files were understood. */
interface Summary {
  name: string;
  role: string;
  replicas?: Pool['replicas'];
  zone?: string;
  zoneIndex?: number;
  kubernetesVersion?: string;
}

export async function validate(flags: Flags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  const warnings = [...manifests.warnings, ...manifests.pauses, ...manifests.ignored.map(describeProblem)];
  warn(warnings);
  const { missing } = manifests.validate();
  const dataWarnings = [...(await checkBootstrapData(manifests)), ...addonWarnings(manifests)];
  await checkRequestSize(manifests);
  warn(dataWarnings);

  const { machines, pools } = summarize(manifests);
  if (flags.json) {
    printData({ warnings: [...warnings, ...dataWarnings], missing: capped(missing), machines, pools }, flags);
    return;
  }
  print(['The files are valid.', ...tableOf(['NAME', 'ROLE', 'ZONE', 'VERSION'], [...machines, ...pools].map(rowOf))]);
  if (missing.length > 0)
    say(['To create from them, also supply:', ...capped(missing).map((one) => `  ${problemLine(one)}`)]);
}

function summarize(manifests: LoadedManifests): { machines: Summary[]; pools: Summary[] } {
  if (!manifests.hasEntries) return { machines: [], pools: [] };
  const { machines, pools } = manifests.requestSoFar();
  return {
    machines: machines.map(({ name, role, spec, failureDomain, zoneIndex, kubernetesVersion }) => {
      const zone = failureDomain ?? manifests.zoneOfSubnet(spec.subnet?.id) ?? manifests.zoneOfMachine(name);
      return { name, role, zone, zoneIndex: zone ? undefined : zoneIndex, kubernetesVersion };
    }),
    pools: pools.map(({ name, replicas, spec, failureDomain, kubernetesVersion }) => {
      const zone = failureDomain ?? manifests.zoneOfSubnet(spec.subnet?.id);
      return { name, role: 'node', replicas, zone, kubernetesVersion };
    }),
  };
}

function rowOf({ name, role, replicas, zone, zoneIndex, kubernetesVersion }: Summary): (string | undefined)[] {
  return [
    name,
    replicas === undefined
      ? role
      : `pool of ${typeof replicas === 'number' ? count(replicas, 'node') : `${replicas.min} to ${replicas.max} nodes`}`,
    zone ?? (zoneIndex === undefined ? undefined : `spread (${zoneIndex})`),
    kubernetesVersion,
  ];
}

/** Prints the request sealed. A file with one machine's request keeps its shape, and any other becomes a batch. */
export async function seal(flags: Flags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  const wanted = manifests.desiredRequest();
  warn([...manifests.warnings, ...(await checkBootstrapData(manifests))]);
  const sealing = prepareRequest('applyCluster', wanted, process.env.MILLWRIGHT_SEAL_KEYS);
  const { machines = [], pools = [], ...shared } = await withFileLines(manifests, sealing);
  const [machine] = machines;
  printJson(
    machine && manifests.isOneRequest
      ? { ...shared, ...machine, bootstrap: machine.bootstrap ?? shared.bootstrap }
      : { ...shared, machines, pools: pools.length > 0 ? pools : undefined, onFailure: manifests.onFailure() },
  );
}
