import type { ClusterDraft } from './cluster.js';
import { isSet, isTrue, open } from './draft.js';
import { Field } from './field.js';
import type { MachineDraft } from './machines.js';

/**
 * The machine's spec, with what CAPA would take from other objects written into its `subnet`:
 * a public address needs one of the AWSCluster's public subnets, and a failure domain narrows the choice to a zone.
 */
export function placedSpec({ fields, zone }: MachineDraft, cluster: ClusterDraft): unknown {
  const spec = open(fields.spec);
  const subnet = open(spec?.subnet) ?? {};
  if (!spec || isSet(subnet.id) || itemsOf(spec.networkInterfaces).length > 0) return fields.spec;

  const inZone = zone?.isSet ? [{ name: 'availability-zone', values: [zone] }] : [];
  const withFilters = (filters: unknown[]): unknown => ({ ...spec, subnet: { ...subnet, filters } });
  const filters = itemsOf(subnet.filters);
  if (filters.length > 0) return inZone.length > 0 ? withFilters([...filters, ...inZone]) : fields.spec;
  // Whatever else is there is a mistake, and must stay in sight.
  if (isSet(spec.subnet) && !open(spec.subnet)) return fields.spec;

  const isPublic = isTrue(spec.publicIP) && cluster.publicSubnets.length > 0;
  const ids = isPublic ? cluster.publicSubnets : itemsOf(cluster.fields.subnets).map((entry) => open(entry)?.id);
  const narrows = ids.length > 0 && (isPublic || inZone.length > 0);
  return narrows ? withFilters([{ name: 'subnet-id', values: ids }, ...inZone]) : fields.spec;
}

function itemsOf(list: unknown): unknown[] {
  if (list instanceof Field) return list.items;
  return Array.isArray(list) ? list : [];
}
