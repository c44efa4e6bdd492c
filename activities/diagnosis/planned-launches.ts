import { candidateSpecs } from '../../contract/candidates.js';
import { memberEntry, replicasFor } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineEntry, RequestOf } from '../../contract/schemas/requests.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { resolveNetwork, subnetsOfPool } from '../ec2/network.js';
import { type Inspection, ok, warning } from './checklist.js';

export type CheckRequest = RequestOf<'checkAccount'>;

/** One way in which the request may launch: a machine's spec or a fallback, or a pool's in one of its subnets. */
export interface Need {
  label: string;
  cluster: Cluster;
  entry: MachineEntry;
  spec: MachineSpec;
  /** How many addresses it takes in its subnet. A fallback takes none. */
  addresses: number;
  /** A launch that EC2 refuses for capacity has somewhere else to go. */
  hasAlternatives: boolean;
  /** Absent if it could not be found. */
  subnetId?: string;
}

/** The machines, and one member for each pool, each with the data that it would get. */
export function entriesOf({ machines = [], pools = [], bootstrap }: CheckRequest): MachineEntry[] {
  return [...machines, ...pools.map(memberEntry)].map((entry) =>
    entry.adopt ? entry : { ...entry, bootstrap: entry.bootstrap ?? bootstrap },
  );
}

export async function needsOf(inspection: Inspection, request: CheckRequest): Promise<Need[]> {
  const { cluster, machines = [], pools = [] } = request;
  const { list, aws } = inspection;
  const ofMachines = machines.filter(({ adopt }) => !adopt).flatMap((entry) => candidatesOf(cluster, entry, 1));
  const ofPools = pools.map(async (pool) => {
    const member = memberEntry(pool);
    const ids = await list.check('subnet', `pool ${pool.name}`, async () =>
      ok(undefined, await subnetsOfPool(aws, cluster, pool)),
    );
    return (ids ?? [undefined]).flatMap((id, index, all) => {
      const share = Math.ceil((replicasFor(pool) - index) / all.length);
      const entry = id ? { ...member, spec: { ...member.spec, subnet: { id } } } : member;
      return candidatesOf(cluster, entry, ids ? share : 0, all.length > 1);
    });
  });
  const needs = [...ofMachines, ...(await Promise.all(ofPools)).flat()];
  return Promise.all(needs.map(async (need) => ({ ...need, subnetId: await findSubnet(inspection, need) })));
}

function candidatesOf(cluster: Cluster, entry: MachineEntry, count: number, hasOtherSubnets = false): Need[] {
  return candidateSpecs(entry).map((spec, index, all) => ({
    label: index === 0 ? entry.name : `${entry.name}, fallbacks[${index - 1}]`,
    cluster,
    entry,
    spec,
    addresses: index === 0 && !spec.networkInterfaces?.length ? count : 0,
    hasAlternatives: hasOtherSubnets || all.length > 1,
  }));
}

function findSubnet({ list, aws }: Inspection, { label, cluster, entry, spec }: Need): Promise<string | undefined> {
  const { subnet, networkInterfaces, additionalSecurityGroups = [] } = spec;
  const { role, failureDomain, zoneIndex } = entry;
  // Groups are checked by themselves, so that a fault in one does not hide the subnet. These need no lookup.
  const unsearched = { ...spec, additionalSecurityGroups: additionalSecurityGroups.map(({ id = 'sg-' }) => ({ id })) };
  return list.check(
    'subnet',
    label,
    async () => {
      const { subnetId, warnings } = await resolveNetwork(aws, cluster, role, unsearched, entry);
      return warnings.length > 0 ? warning(warnings.join('; '), subnetId) : ok(undefined, subnetId);
    },
    [subnet, networkInterfaces, additionalSecurityGroups.length > 0, failureDomain, zoneIndex],
  );
}
