import { uniqueBy } from '../../contract/core/lists.js';
import { type Subnet, subnetsFor } from './aws-cluster.js';
import type { ClusterDraft } from './cluster.js';
import { asDraft, type Draft, type EntryDraft, isSet, isTrue, itemsOf, textOf } from './draft.js';
import { Field } from './field.js';
import type { ManifestProblem } from './problems.js';

/** The fields that say where a machine or a pool goes. */
export function placement(entry: EntryDraft, cluster: ClusterDraft): Draft {
  const placed = { spec: placedSpec(entry, cluster), failureDomain: failureDomainOf(entry) };
  return isSpread(entry) ? { ...placed, zoneIndex: entry.ordinal } : placed;
}

function isSpread(entry: EntryDraft): boolean {
  return entry.ordinal !== undefined && !failureDomainOf(entry) && !isPinned(entry.fields.spec);
}

export function firstZoneOf(entry: EntryDraft, cluster: ClusterDraft): string | undefined {
  const zones = isSpread(entry) ? zonesFor(entry.fields, cluster) : undefined;
  return zones?.[(entry.ordinal ?? 0) % zones.length]?.text;
}

/** Contradictions in where an entry goes, as far as the files show. The engine checks the rest against EC2. */
export function placementProblems(entry: EntryDraft, cluster: ClusterDraft): ManifestProblem[] {
  return [...exposureProblems(entry, cluster), ...zoneProblems(entry, cluster)];
}

/** Refuses a public subnet for a machine that asks for no public address, since the subnet may give it one. */
function exposureProblems({ fields }: EntryDraft, { subnets }: ClusterDraft): ManifestProblem[] {
  const [first] = subnetsFor(subnets, { isPublic: false });
  if (!first?.isPublic || hasOwnSubnets(fields) || isTrue(asDraft(fields.spec)?.publicIP)) return [];
  return [
    first.id.problem(
      `is a public subnet, as all of the cluster's are, and ${textOf(fields.name) ?? 'a machine'} asks for no public address. ` +
        'Add a private subnet, set spec.publicIP: true, or name a subnet in spec.subnet',
    ),
  ];
}

function hasOwnSubnets(fields: Draft): boolean {
  const spec = asDraft(fields.spec);
  return isPinned(spec) || [asDraft(spec?.subnet)?.filters, fields.subnets].some((list) => itemsOf(list).length > 0);
}

function zoneProblems(entry: EntryDraft, cluster: ClusterDraft): ManifestProblem[] {
  const { fields } = entry;
  const domain = failureDomainOf(entry);
  if (!domain?.text) return [];
  const outside = `the failure domain ${domain.text}`;
  const named = [fields.spec, ...itemsOf(fields.fallbacks)].map((holder) => asDraft(asDraft(holder)?.subnet)?.id);

  const problems = named.flatMap((id) => {
    const zone = zoneOfSubnet(textOf(id), cluster);
    return id instanceof Field && zone && zone !== domain.text ? [id.problem(`is in ${zone}, outside ${outside}`)] : [];
  });
  const own = fields.failureDomain;
  if (own instanceof Field && own.isSet && own.text !== domain.text) {
    problems.push(own.problem(`differs from ${outside} at ${domain.place}`));
  }
  const zones = zonesFor(fields, cluster)?.map(({ text }) => text);
  if (zones && !zones.includes(domain.text)) {
    problems.push(domain.problem(`none of the cluster's subnets for it is in ${outside}, only in ${zones.join(', ')}`));
  }
  return problems;
}

export function zoneOfSubnet(id: string | undefined, { subnets }: ClusterDraft): string | undefined {
  return subnets.find((subnet) => subnet.exists && subnet.id.text === id)?.zone.text;
}

/** Whether the spec leaves no choice of subnet. */
export function isPinned(spec: unknown): boolean {
  const { subnet, networkInterfaces } = asDraft(spec) ?? {};
  return isSet(asDraft(subnet)?.id) || itemsOf(networkInterfaces).length > 0;
}

export function failureDomainOf({ zone, fields }: EntryDraft): Field | undefined {
  return [zone, fields.failureDomain].find((field): field is Field => field instanceof Field && field.isSet);
}

/** The zones that an entry can use, sorted. Known only if it uses the cluster's subnets and each gives its zone. */
function zonesFor(fields: Draft, cluster: ClusterDraft): Field[] | undefined {
  const spec = asDraft(fields.spec);
  const isPublic = publicSubnetsFor(spec, cluster).length > 0;
  const zones = subnetsFor(cluster.subnets, { isPublic }).map(({ zone }) => zone);
  if (hasOwnSubnets(fields) || zones.length === 0 || zones.some(({ text }) => !text)) return undefined;
  return uniqueBy(zones, ({ text }) => text ?? '').sort((a, b) => ((a.text ?? '') < (b.text ?? '') ? -1 : 1));
}

/**
 * The spec with two of CAPA's rules written into `subnet` as filters: a public address needs a public subnet, and a
 * Machine's failure domain fixes the zone. The zone filter repeats `failureDomain`, but must stay, because it is part
 * of the digest in the tags of existing machines.
 */
function placedSpec({ fields, zone, isPool }: EntryDraft, cluster: ClusterDraft): unknown {
  const spec = asDraft(fields.spec);
  const subnet = asDraft(spec?.subnet) ?? {};
  if (!spec || isPinned(spec) || itemsOf(fields.subnets).length > 0) return fields.spec;

  const inZone = zone?.isSet && !isPool ? [{ name: 'availability-zone', values: [zone] }] : [];
  const withFilters = (filters: unknown[]): unknown => ({ ...spec, subnet: { ...subnet, filters } });
  const filters = itemsOf(subnet.filters);
  if (filters.length > 0) return inZone.length > 0 ? withFilters([...filters, ...inZone]) : fields.spec;
  // A `subnet` that is not an object is left as it is, so that validation reports it.
  if (isSet(spec.subnet) && !asDraft(spec.subnet)) return fields.spec;

  const publicIds = publicSubnetsFor(spec, cluster).map(({ id }) => id);
  const ids = publicIds.length > 0 ? publicIds : itemsOf(cluster.fields.subnets).map((entry) => asDraft(entry)?.id);
  const narrows = ids.length > 0 && (publicIds.length > 0 || inZone.length > 0);
  return narrows ? withFilters([{ name: 'subnet-id', values: ids }, ...inZone]) : fields.spec;
}

function publicSubnetsFor(spec: Draft | undefined, { subnets }: ClusterDraft): Subnet[] {
  return isTrue(spec?.publicIP) ? subnets.filter(({ exists, isPublic }) => exists && isPublic) : [];
}
