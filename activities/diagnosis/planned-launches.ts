import { candidateSpecs } from '../../contract/spec.js';
import { memberEntry, replicasFor } from '../../contract/core/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineEntry, RequestOf } from '../../contract/schemas/requests.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { resolveNetwork, subnetsOfPool } from '../ec2/network.js';
import { type Inspection, ok, warning } from './checklist.js';

export type CheckRequest = RequestOf<'checkAccount'>;

/** One way in which the request may launch: a machine's spec or a fallback, or a pool's in one of its subnets. */
export interface PlannedLaunch {
  label: string;
  cluster: Cluster;
  entry: MachineEntry;
  spec: MachineSpec;
  /** How many addresses the launch takes in its subnet. A fallback takes none. */
  addresses: number;
  /** Whether there is a fallback or another subnet to try if EC2 has no capacity. */
  hasAlternatives: boolean;
  /** Absent if the subnet could not be found. */
  subnetId?: string;
}

/** The machines, and one member for each pool, each with the data that it would get. */
export function entriesOf({ machines = [], pools = [], bootstrap }: CheckRequest): MachineEntry[] {
  return [...machines, ...pools.map(memberEntry)].map((entry) =>
    entry.adopt ? entry : { ...entry, bootstrap: entry.bootstrap ?? bootstrap },
  );
}

export async function plannedLaunchesOf(inspection: Inspection, request: CheckRequest): Promise<PlannedLaunch[]> {
  const { cluster, machines = [], pools = [] } = request;
  const { list, aws } = inspection;
  const ofMachines = machines.filter(({ adopt }) => !adopt).flatMap((entry) => launchesOf(cluster, entry, 1));
  const ofPools = pools.map(async (pool) => {
    const member = memberEntry(pool);
    const ids = await list.run('subnet', `pool ${pool.name}`, async () =>
      ok(undefined, await subnetsOfPool(aws, cluster, pool)),
    );
    return (ids ?? [undefined]).flatMap((id, index, all) => {
      const share = Math.ceil((replicasFor(pool) - index) / all.length);
      const entry = id ? { ...member, spec: { ...member.spec, subnet: { id } } } : member;
      return launchesOf(cluster, entry, ids ? share : 0, all.length > 1);
    });
  });
  const launches = [...ofMachines, ...(await Promise.all(ofPools)).flat()];
  return Promise.all(
    launches.map(async (launch) => ({ ...launch, subnetId: await checkSubnetChoice(inspection, launch) })),
  );
}

function launchesOf(cluster: Cluster, entry: MachineEntry, count: number, hasOtherSubnets = false): PlannedLaunch[] {
  return candidateSpecs(entry).map((spec, index, all) => ({
    label: index === 0 ? entry.name : `${entry.name}, fallbacks[${index - 1}]`,
    cluster,
    entry,
    spec,
    addresses: index === 0 && !spec.networkInterfaces?.length ? count : 0,
    hasAlternatives: hasOtherSubnets || all.length > 1,
  }));
}

function checkSubnetChoice({ list, aws }: Inspection, launch: PlannedLaunch): Promise<string | undefined> {
  const { label, cluster, entry, spec } = launch;
  const { subnet, networkInterfaces, additionalSecurityGroups: groups = [] } = spec;
  // Security groups have their own check. Dummy ids replace their filters here, so a bad filter cannot hide the subnet.
  const unsearched = { ...spec, additionalSecurityGroups: groups.map(({ id = 'sg-' }) => ({ id })) };
  const key = [subnet, networkInterfaces, groups.length > 0, entry.failureDomain, entry.zoneIndex];
  return list.runPerKey('subnet', label, key, async () => {
    const { subnetId, warnings } = await resolveNetwork(aws, cluster, entry.role, unsearched, entry);
    return warnings.length > 0 ? warning(warnings.join('; '), subnetId) : ok(undefined, subnetId);
  });
}
