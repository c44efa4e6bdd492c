import { asDraft, type Draft, isTrue, markRead, ORIGIN } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { MAX_SUBNETS } from './limits.js';
import { envelopeProblems, misspeltMembers, unknownMembers } from './objects.js';
import { ManifestError, type ManifestProblem, unexpandedVariable } from './problems.js';

/** Fields that mean the same in the engine's `Cluster`. */
const SHARED = ['region', 'sshKeyName', 'additionalTags', 'imageLookupFormat', 'imageLookupOrg', 'imageLookupBaseOS'];
const TRANSLATED = ['network', 'identityRef', 's3Bucket', 'controlPlaneEndpoint'];
const NOT_BUILT = ['controlPlaneLoadBalancer', 'secondaryControlPlaneLoadBalancer', 'bastion'];
/** The partition follows from the region. */
const IMPLIED = ['partition'];

const CONTROLLER_IDENTITY = 'AWSClusterControllerIdentity';
const ROLE_IDENTITY = 'AWSClusterRoleIdentity';

const GROUP_ROLES = ['controlplane', 'node', 'lb'];

export interface Subnet {
  id: Field;
  zone: Field;
  isPublic: boolean;
  /** Whether `id` is a real subnet id. A subnet that CAPA has yet to make has a name there, or nothing. */
  exists: boolean;
}

/**
 * What an AWSCluster, or the AWSManagedControlPlane that EKS has in its place, says about machines.
 * What it says about networks and balancers goes on the ignored list.
 */
export function fromAwsCluster(object: Field, inventory: Inventory): Draft {
  const spec = object.at('spec');
  const ignore = (fields: Field[]): void => {
    markRead(fields);
    for (const { path } of fields.filter(hasAnyValue)) {
      inventory.ignored.add(`${kindOf(object)} ${path.slice(object.path.length).join('.')}`);
    }
  };
  const { subnets, securityGroupOverrides: groups, ...network } = spec.at('network').members;
  const { additionalIAMRoles } = spec.at('s3Bucket').members;
  const role = roleIdentity(spec.at('identityRef'), inventory);
  const usable = subnetsFor(subnetsOf(object), { isPublic: false });

  // An endpoint that goes unused is on the ignored list too.
  markRead([...IMPLIED, 'controlPlaneEndpoint'].map((key) => spec.at(key)));
  ignore([...NOT_BUILT.map((key) => spec.at(key)), ...Object.values(network)]);
  if (groups) ignore([groups.at('node-eks-additional')]);
  if (additionalIAMRoles) ignore([additionalIAMRoles]);

  return {
    [ORIGIN]: spec,
    ...Object.fromEntries(SHARED.map((key) => [key, spec.at(key)])),
    eksClusterName: spec.at('eksClusterName'),
    s3Bucket: additionalIAMRoles
      ? { ...asDraft(spec.at('s3Bucket')), additionalIAMRoles: undefined }
      : spec.at('s3Bucket'),
    subnets: usable.length > 0 ? usable.map(({ id }) => ({ id })) : undefined,
    securityGroups: groups?.isMap ? Object.fromEntries(GROUP_ROLES.map((role) => [role, groups.at(role)])) : groups,
    identity: role && { roleArn: role.at('roleARN'), externalId: role.at('externalID') },
  };
}

export function awsClusterProblems(object: Field): ManifestProblem[] {
  const subnets = object.at('spec', 'network', 'subnets');
  return [
    ...envelopeProblems(object),
    // The rest of an AWSManagedControlPlane describes EKS itself.
    ...(kindOf(object) === 'AWSManagedControlPlane'
      ? misspeltMembers(object.at('spec'), [...SHARED, ...TRANSLATED, 'eksClusterName'])
      : unknownMembers(object.at('spec'), [...SHARED, ...TRANSLATED, ...NOT_BUILT, ...IMPLIED])),
    ...(subnets.isSet && !subnets.isList ? [subnets.problem('must be a list')] : []),
  ];
}

/** Refuses an identity that the engine cannot honour. Ignoring it would use the wrong account, or too many rights. */
export function identityProblems(object: Field, inventory: Inventory): ManifestProblem[] {
  const reference = object.at('spec', 'identityRef');
  const kind = reference.at('kind').text ?? CONTROLLER_IDENTITY;
  if (kind === CONTROLLER_IDENTITY) return [];
  const wayOut = 'Give the role for the worker to assume outright, as cluster.identity or --role-arn';
  const unusable = `names an ${kind}, which the engine cannot use: it would act in the worker's own account. ${wayOut}`;
  if (kind !== ROLE_IDENTITY) return [reference.problem(unusable)];
  const spec = roleIdentity(reference, inventory);
  if (!spec) return [reference.problem(`names an ${kind} that the files do not hold. Add it, or cluster.identity`)];

  const source = spec.at('sourceIdentityRef');
  const isChained = (source.at('kind').text ?? CONTROLLER_IDENTITY) !== CONTROLLER_IDENTITY;
  return [spec.at('inlinePolicy'), spec.at('policyARNs'), ...(isChained ? [source] : [])]
    .filter(hasAnyValue)
    .map((field) =>
      field.problem(`cannot be honoured: the worker assumes the role directly, with all of its rights. ${wayOut}`),
    );
}

/** The cluster's subnets, without those in edge zones, which a machine must name to use. */
export function subnetsOf(object: Field): Subnet[] {
  const list = object.at('spec', 'network', 'subnets');
  if (list.items.length > MAX_SUBNETS) throw new ManifestError([list.problem(`has more than ${MAX_SUBNETS} subnets`)]);
  return list.items
    .filter((subnet) => (subnet.at('zoneType').text ?? 'availability-zone') === 'availability-zone')
    .map((subnet) => {
      const id = subnet.at(subnet.at('resourceID').isSet ? 'resourceID' : 'id');
      const exists = Boolean(id.text && (id.text.startsWith('subnet-') || unexpandedVariable(id.text)));
      const zone = subnet.at('availabilityZone');
      // Beside a `resourceID`, the `id` is only CAPA's name for the subnet.
      markRead([zone, subnet.at('id')]);
      return { id, zone, isPublic: isTrue(subnet.at('isPublic')), exists };
    });
}

/** The existing public or private subnets, as wanted. If there are none of that sort, all that exist. */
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

function roleIdentity(reference: Field, inventory: Inventory): Field | undefined {
  if (reference.at('kind').text !== ROLE_IDENTITY) return undefined;
  return inventory.named(ROLE_IDENTITY, reference.at('name').text)[0]?.at('spec');
}

/** Whether the field holds any value. Go writes some unset parts in full, as `{host: "", port: 0}`. */
export function hasAnyValue(field: Field): boolean {
  return Boolean(field.scalar) || [...Object.values(field.members), ...field.items].some(hasAnyValue);
}
