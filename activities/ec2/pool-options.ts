import type { ResourceReference } from '../../contract/schemas/common.js';
import type { Fallback } from '../../contract/schemas/requests.js';
import type { LaunchOption, PoolRequest } from '../../model/pool.js';
import type { Aws } from '../aws/sessions.js';
import { resolveNetwork, subnetsOfPool } from './network.js';

/** Every way in which a pool may launch, best first. It writes nothing. */
export async function launchOptions(aws: Aws, request: PoolRequest): Promise<LaunchOption[]> {
  const { cluster, spec, fallbacks = [], failureDomain } = request;
  const placed = async (subnet: ResourceReference): Promise<Pick<LaunchOption, 'subnetId' | 'zone'>> => {
    const { subnetId, availabilityZone } = await resolveNetwork(
      aws,
      cluster,
      'node',
      { ...spec, subnet },
      { failureDomain },
    );
    return { subnetId, zone: availabilityZone };
  };
  const subnets = await Promise.all((await subnetsOfPool(aws, cluster, request)).map((id) => placed({ id })));
  const options = [{}, ...fallbacks].map(async ({ subnet }: Fallback, candidate) =>
    subnet
      ? [{ ...(await placed(subnet)), candidate, isLastResort: true }]
      : subnets.map((place) => ({ ...place, candidate, isSpreadByZone: !request.subnets?.length })),
  );
  return (await Promise.all(options)).flat();
}
