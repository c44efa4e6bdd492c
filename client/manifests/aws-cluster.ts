import { type Draft, isTrue, open, ORIGIN } from './draft.js';
import type { Field } from './field.js';
import { envelopeProblems, type Inventory, unknownMembers } from './inventory.js';
import { type ManifestProblem, unexpandedVariable } from './problems.js';

/** Fields that mean the same in the engine's `Cluster`. */
const SHARED = ['region', 'sshKeyName', 'additionalTags', 'imageLookupFormat', 'imageLookupOrg', 'imageLookupBaseOS'];
const TRANSLATED = ['network', 'identityRef', 's3Bucket'];
const NOT_BUILT = ['controlPlaneLoadBalancer', 'secondaryControlPlaneLoadBalancer', 'controlPlaneEndpoint', 'bastion'];
/** It follows from the region. */
const IMPLIED = ['partition'];

const GROUP_ROLES = ['controlplane', 'node', 'lb'];

/** What an AWSCluster says about machines. What it says about networks and balancers goes on the ignored list. */
export function fromAwsCluster(object: Field, inventory: Inventory): Draft {
  const spec = object.at('spec');
  const ignore = (fields: Field[]): void => {
    for (const { path } of fields.filter(saysSomething)) {
      inventory.ignored.add(`AWSCluster ${path.slice(object.path.length).join('.')}`);
    }
  };
  const { subnets, securityGroupOverrides: groups, ...network } = spec.at('network').members;
  const { additionalIAMRoles } = spec.at('s3Bucket').members;
  const existing = subnetsOf(object);
  const privateOnes = existing.filter(({ isPublic }) => !isPublic);

  ignore([...NOT_BUILT.map((key) => spec.at(key)), ...Object.values(network)]);
  if (subnets && existing.length === 0) ignore([subnets]);
  if (additionalIAMRoles) ignore([additionalIAMRoles]);
  if (spec.at('identityRef', 'kind').text === 'AWSClusterStaticIdentity') ignore([spec.at('identityRef')]);

  return {
    [ORIGIN]: spec,
    ...Object.fromEntries(SHARED.map((key) => [key, spec.at(key)])),
    s3Bucket: additionalIAMRoles
      ? { ...open(spec.at('s3Bucket')), additionalIAMRoles: undefined }
      : spec.at('s3Bucket'),
    subnets: nonEmpty((privateOnes.length > 0 ? privateOnes : existing).map(({ id }) => ({ id }))),
    securityGroups: groups?.isMap ? Object.fromEntries(GROUP_ROLES.map((role) => [role, groups.at(role)])) : groups,
    identity: identityOf(spec.at('identityRef'), inventory),
  };
}

export function awsClusterProblems(object: Field): ManifestProblem[] {
  const subnets = object.at('spec', 'network', 'subnets');
  return [
    ...envelopeProblems(object),
    ...unknownMembers(object.at('spec'), [...SHARED, ...TRANSLATED, ...NOT_BUILT, ...IMPLIED]),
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

/** The subnets that exist. One that CAPA has yet to make has a name for an id, and no machine goes to an edge zone. */
export function subnetsOf(object: Field): { id: Field; isPublic: boolean }[] {
  return object
    .at('spec', 'network', 'subnets')
    .items.filter((subnet) => (subnet.at('zoneType').text ?? 'availability-zone') === 'availability-zone')
    .map((subnet) => ({
      id: subnet.at(subnet.at('resourceID').isSet ? 'resourceID' : 'id'),
      isPublic: isTrue(subnet.at('isPublic')),
    }))
    .filter(({ id: { text = '' } }) => text.startsWith('subnet-') || unexpandedVariable(text));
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

function nonEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}
