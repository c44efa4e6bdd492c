import { ENGINE_TAG_PREFIX } from '../contract/core/limits.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { descriptiveTags } from '../contract/core/ec2.js';
import type { InstanceView } from '../model/instance.js';
import type { Incarnation } from '../model/ledger.js';
import { specDigest } from './digest.js';

/**
 * Finds the spec of a machine that has only a digest on record, if it differs from `wanted` only in fields that can be
 * changed in place. It guesses those fields from what EC2 shows, and the digest confirms the right guess.
 */
export function recoverSpec(
  { name, role, digest, cluster }: Pick<Incarnation, 'role' | 'digest' | 'cluster'> & { name: string },
  wanted: MachineSpec,
  instance?: InstanceView,
): MachineSpec | undefined {
  const fits = (spec: MachineSpec): boolean => specDigest(role, spec) === digest;
  if (fits(wanted)) return wanted;
  if (!instance) return undefined;

  const inherited = descriptiveTags(cluster, { name, role, spec: {} });
  const shown = Object.entries(instance.tags).filter(
    ([key]) => !key.startsWith(ENGINE_TAG_PREFIX) && !key.startsWith('aws:'),
  );
  const own = shown.filter(([key, value]) => inherited[key] !== value || wanted.additionalTags?.[key] === value);
  // Someone else may have added tags: any one, or all that the request does not name.
  const tagSets = [
    own,
    own.filter(([key]) => Object.hasOwn(wanted.additionalTags ?? {}, key)),
    ...own.map((tag) => own.filter((other) => other !== tag)),
  ];

  const ofCluster = Object.values({ ...cluster.securityGroups, ...wanted.securityGroupOverrides });
  const groups = instance.securityGroupIds.filter((id) => !ofCluster.includes(id)).map((id) => ({ id }));

  const guesses: MachineSpec[][] = [
    tagSets.map((tags) => ({ additionalTags: Object.fromEntries(tags) })),
    [groups, groups.toReversed(), []].map((additionalSecurityGroups) => ({ additionalSecurityGroups })),
    [{ instanceMetadataOptions: instance.metadataOptions }],
    [{ instanceID: instance.id }],
  ];
  return guesses
    .reduce(
      (specs, choices) => specs.flatMap((spec) => [spec, ...choices.map((choice) => ({ ...spec, ...choice }))]),
      [wanted],
    )
    .find(fits);
}
