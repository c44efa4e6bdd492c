import { type Draft, isTrue, open, ORIGIN } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { envelopeProblems, misspeltMembers, unknownMembers } from './objects.js';
import { type ManifestProblem, unexpandedVariable } from './problems.js';

/** Fields that mean the same in the engine's `Cluster`. */
const SHARED = ['region', 'sshKeyName', 'additionalTags', 'imageLookupFormat', 'imageLookupOrg', 'imageLookupBaseOS'];
const TRANSLATED = ['network', 'identityRef', 's3Bucket'];
const NOT_BUILT = ['controlPlaneLoadBalancer', 'secondaryControlPlaneLoadBalancer', 'controlPlaneEndpoint', 'bastion'];
/** It follows from the region. */
const IMPLIED = ['partition'];

const GROUP_ROLES = ['controlplane', 'node', 'lb'];

export interface Subnet {
  id: Field;
  zone: Field;
  isPublic: boolean;
  /** Whether `id` is an id. A subnet that CAPA has yet to make has a name there, or nothing. */
  exists: boolean;
}

/**
 * What an AWSCluster, or the AWSManagedControlPlane that EKS has in its place, says about machines.
 * What it says about networks and balancers goes on the ignored list.
 */
export function fromAwsCluster(object: Field, inventory: Inventory): Draft {
  const spec = object.at('spec');
  const ignore = (fields: Field[]): void => {
    for (const { path } of fields.filter(saysSomething)) {
      inventory.ignored.add(`${kindOf(object)} ${path.slice(object.path.length).join('.')}`);
    }
  };
  const { subnets, securityGroupOverrides: groups, ...network } = spec.at('network').members;
  const { additionalIAMRoles } = spec.at('s3Bucket').members;
  const usable = subnetsFor(subnetsOf(object), { isPublic: false });

  ignore([...NOT_BUILT.map((key) => spec.at(key)), ...Object.values(network)]);
  if (groups) ignore([groups.at('node-eks-additional')]);
  if (additionalIAMRoles) ignore([additionalIAMRoles]);
  if (spec.at('identityRef', 'kind').text === 'AWSClusterStaticIdentity') ignore([spec.at('identityRef')]);

  return {
    [ORIGIN]: spec,
    ...Object.fromEntries(SHARED.map((key) => [key, spec.at(key)])),
    s3Bucket: additionalIAMRoles
      ? { ...open(spec.at('s3Bucket')), additionalIAMRoles: undefined }
      : spec.at('s3Bucket'),
    subnets: usable.length > 0 ? usable.map(({ id }) => ({ id })) : undefined,
    securityGroups: groups?.isMap ? Object.fromEntries(GROUP_ROLES.map((role) => [role, groups.at(role)])) : groups,
    identity: identityOf(spec.at('identityRef'), inventory),
  };
}

export function awsClusterProblems(object: Field): ManifestProblem[] {
  const subnets = object.at('spec', 'network', 'subnets');
  return [
    ...envelopeProblems(object),
    // The rest of an AWSManagedControlPlane describes EKS itself.
    ...(kindOf(object) === 'AWSManagedControlPlane'
      ? misspeltMembers(object.at('spec'), [...SHARED, ...TRANSLATED])
      : unknownMembers(object.at('spec'), [...SHARED, ...TRANSLATED, ...NOT_BUILT, ...IMPLIED])),
    ...(subnets.isSet && !subnets.isList ? [subnets.problem('must be a list')] : []),
  ];
}

/** Without its role, the cluster's machines would be looked for in the wrong account. */
export function missingIdentity(object: Field, inventory: Inventory): ManifestProblem[] {
  const reference = object.at('spec', 'identityRef');
  return reference.at('kind').text === 'AWSClusterRoleIdentity' && !identityOf(reference, inventory)
    ? [reference.problem('names an AWSClusterRoleIdentity that the files do not hold. Add it, or cluster.identity')]
    : [];
}

/** No machine goes to an edge zone unless it names the subnet. */
export function subnetsOf(object: Field): Subnet[] {
  return object
    .at('spec', 'network', 'subnets')
    .items.filter((subnet) => (subnet.at('zoneType').text ?? 'availability-zone') === 'availability-zone')
    .map((subnet) => {
      const id = subnet.at(subnet.at('resourceID').isSet ? 'resourceID' : 'id');
      const exists = Boolean(id.text && (id.text.startsWith('subnet-') || unexpandedVariable(id.text)));
      return { id, zone: subnet.at('availabilityZone'), isPublic: isTrue(subnet.at('isPublic')), exists };
    });
}

/** The existing subnets of the sort that is wanted, or all that exist if none is of that sort. */
export function subnetsFor(subnets: Subnet[], wanted: { isPublic: boolean }): Subnet[] {
  const existing = subnets.filter(({ exists }) => exists);
  const matching = existing.filter(({ isPublic }) => isPublic === wanted.isPublic);
  return matching.length > 0 ? matching : existing;
}

export function plannedSubnetProblem({ id }: Subnet): ManifestProblem {
  const fact = id.text ? `${id.text} is a name and not an id` : 'this subnet has no id';
  return { ...id.problem(`${fact}. Make the subnet, and give its id as resourceID`), option: 'cluster.subnets' };
}

function kindOf(object: Field): string {
  return object.at('kind').text ?? 'AWSCluster';
}

function identityOf(reference: Field, inventory: Inventory): Draft | undefined {
  if (reference.at('kind').text !== 'AWSClusterRoleIdentity') return undefined;
  const spec = inventory.named('AWSClusterRoleIdentity', reference.at('name').text)[0]?.at('spec');
  if (!spec) return undefined;
  const source = spec.at('sourceIdentityRef', 'kind').text ?? 'AWSClusterControllerIdentity';
  if (source !== 'AWSClusterControllerIdentity') inventory.ignored.add('AWSClusterRoleIdentity spec.sourceIdentityRef');
  for (const key of ['inlinePolicy', 'policyARNs']) {
    if (saysSomething(spec.at(key))) inventory.ignored.add(`AWSClusterRoleIdentity spec.${key}`);
  }
  return { roleArn: spec.at('roleARN'), externalId: spec.at('externalID') };
}

/** Go writes some unset parts in full, as `{host: "", port: 0}`. */
function saysSomething(field: Field): boolean {
  return Boolean(field.scalar) || [...Object.values(field.members), ...field.items].some(saysSomething);
}
