import { candidateSpecs, marketOf } from '../../contract/spec.js';
import { RequestError } from '../../contract/core/failures.js';
import type { ResourceReference } from '../../contract/schemas/common.js';
import type { Fallback } from '../../contract/schemas/requests.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import type { Candidate, PreparedLaunch } from '../../model/launch.js';
import type { LaunchOption, PoolRequest } from '../../model/pool.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Aws } from '../aws/sessions.js';
import { resolveImage } from '../images/lookup.js';
import { movingProblems } from '../runtime/failures.js';
import { resolveNetwork, subnetsOfPool } from './network.js';
import { borderGroupOf, type ZoneChoice } from './subnets.js';

/** A limit on other subnets to try, since each attempt adds to the workflow's history. */
const MOST_SPARES = 100;

/** `candidates` has the spec and each fallback in its first subnet, and `spares` has them in their others. */
export async function resolveCandidates(
  aws: Aws,
  request: AcceptedCreate & ZoneChoice,
): Promise<Pick<PreparedLaunch, 'candidates' | 'warnings'> & { spares: Candidate[] }> {
  const candidates: Candidate[] = [];
  const spares: Candidate[] = [];
  const warnings = new Set(ignoredFields(request.spec));
  for (const [index, spec] of candidateSpecs(request).entries()) {
    const [image, { warnings: noted, spares: subnets, ...network }] = await Promise.all([
      resolveImage(aws, request.cluster, spec, request.kubernetesVersion),
      resolveNetwork(aws, request.cluster, request.role, spec, request),
    ]).catch(index > 0 ? blamingFallback(index - 1) : undefined);
    const { instanceType = '' } = spec;
    const candidate = { index, instanceType, marketType: marketOf(spec), ...image, ...network };
    candidates.push(candidate);
    for (const { subnetId, availabilityZone } of subnets)
      if (await mayMove(aws, spec, network.availabilityZone, availabilityZone))
        spares.push({ ...candidate, subnetId, availabilityZone });
    for (const warning of noted) warnings.add(warning);
  }
  if (request.spec.elasticIpPool) await checkOneBorderGroup(aws, candidates);
  const keyOf = ({ instanceType, marketType, subnetId }: Candidate): string =>
    [instanceType, marketType, subnetId].join();
  const taken = new Set(candidates.map(keyOf));
  return {
    candidates,
    spares: spares.filter((spare) => !taken.has(keyOf(spare))).slice(0, MOST_SPARES),
    warnings: [...warnings],
  };
}

async function mayMove(aws: Aws, spec: MachineSpec, from: string, to: string): Promise<boolean> {
  if (from === to) return true;
  if (spec.hostID ?? spec.capacityReservationId ?? spec.placementGroupName) return false;
  return !spec.elasticIpPool || (await borderGroupOf(aws, from)) === (await borderGroupOf(aws, to));
}

/** The Elastic IP is allocated before it is known which candidate will launch, so it has to suit them all. */
async function checkOneBorderGroup(aws: Aws, candidates: Candidate[]): Promise<void> {
  const groups = await Promise.all(candidates.map(({ availabilityZone }) => borderGroupOf(aws, availabilityZone)));
  const stray = groups.findIndex((group) => group !== groups[0]);
  if (stray < 0) return;
  const message = `is in the network border group ${groups[stray] ?? ''}, where an Elastic IP of ${groups[0] ?? ''} does not work`;
  throw RequestError.at(`fallbacks[${stray - 1}].subnet`, message);
}

/** Warns of fields that have no effect. CAPA accepts and ignores them too, so they are not refused. */
function ignoredFields({ ami, ignition }: MachineSpec): string[] {
  const isInline = ignition?.storageType === 'UnencryptedUserData';
  const pointerFields = (['proxy', 'tls'] as const).filter((field) => Object.keys(ignition?.[field] ?? {}).length > 0);
  return [
    ...(ami?.id && ami.eksLookupType ? ['spec.ami.eksLookupType is ignored: spec.ami.id names the image'] : []),
    ...(isInline ? pointerFields : []).map(
      (field) => `spec.ignition.${field} is ignored: with UnencryptedUserData, it belongs in the config itself`,
    ),
  ];
}

/** Moves problems to the fallback's path. The spec itself has resolved by now, so the fault lies in what the fallback changed. */
function blamingFallback(index: number): (error: unknown) => never {
  const fallback = `fallbacks[${index}]`;
  const moved = (path: string): string =>
    /^spec\.(subnet|instanceType)/.test(path) ? path.replace('spec', fallback) : fallback;
  return movingProblems(({ path, message }) => ({ path: moved(path), message }));
}

/** Every way in which a pool may launch, best first. It writes nothing. */
export async function launchOptions(aws: Aws, request: PoolRequest): Promise<LaunchOption[]> {
  const { cluster, spec, fallbacks = [], failureDomain } = request;
  const placed = async (subnet: ResourceReference): Promise<Pick<LaunchOption, 'subnetId' | 'zone'>> => {
    const network = await resolveNetwork(aws, cluster, 'node', { ...spec, subnet }, { failureDomain });
    return { subnetId: network.subnetId, zone: network.availabilityZone };
  };
  const subnets = await Promise.all((await subnetsOfPool(aws, cluster, request)).map((id) => placed({ id })));
  const options = [{}, ...fallbacks].map(async ({ subnet }: Fallback, candidate) =>
    subnet
      ? [{ ...(await placed(subnet)), candidate, isLastResort: true }]
      : subnets.map((place) => ({ ...place, candidate, isSpreadByZone: !request.subnets?.length })),
  );
  return (await Promise.all(options)).flat();
}
