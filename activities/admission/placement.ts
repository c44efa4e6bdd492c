import { groupBy } from '../../contract/core/lists.js';
import type { Desired, MachineEntry } from '../../contract/schemas/requests.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { candidateSpecs } from '../../contract/spec.js';
import type { Incarnation } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { CurrentMachine } from '../../planning/changes.js';
import { type Described, fieldsOf } from '../../planning/fields.js';
import { placesOf } from '../../planning/launch-form.js';
import { spreadOver } from '../../planning/spread.js';
import { Aws } from '../aws/sessions.js';
import { resolveNetwork } from '../ec2/network.js';
import { inVpcOfFirst, subnetsFor, withExistingSubnets, zonesOf } from '../ec2/subnets.js';
import type { SurveyedMachine } from '../surveys/survey.js';

/** Whether a request allows other subnets than the one that the machine has on record. */
function hasNewPlaces(request: Described, { applied, cluster }: Incarnation): boolean {
  const wanted = { fields: fieldsOf(request), cluster: request.cluster };
  return placesOf({ fields: applied?.fields ?? wanted.fields, cluster }) !== placesOf(wanted);
}

export function isSpread({ role, spec, zoneIndex, failureDomain, adopt }: MachineEntry): boolean {
  return (
    role === 'control-plane' && zoneIndex !== undefined && !failureDomain && !adopt && !spec.networkInterfaces?.length
  );
}

/** The zone of each master that is spread over zones, by name. It is empty if none is new, and none may move. */
export async function zonesOfMasters(
  aws: Aws,
  { cluster, machines = [] }: Desired,
  surveyed: SurveyedMachine[],
): Promise<Map<string, string>> {
  const placed = surveyed.flatMap(({ name, current, instance }) => {
    const zone = instance?.zone ?? current?.ready?.machine.availabilityZone;
    return current?.role === 'control-plane' && zone ? [{ name, incarnation: current, zone }] : [];
  });
  const spread = machines.filter(isSpread).map((machine) => {
    const { name, zoneIndex = 0, spec } = machine;
    const { incarnation, zone } = placed.find((one) => one.name === name) ?? {};
    return { name, zoneIndex, spec, zone, mayMove: !incarnation || hasNewPlaces({ cluster, ...machine }, incarnation) };
  });
  if (!spread.some(({ mayMove }) => mayMove)) return new Map();

  // A request for one machine does not list the others that share its zones.
  const others = placed
    .filter(({ name }) => spread.length === 1 && name !== spread[0]?.name)
    .map(({ name, zone }) => ({ name, zone, zoneIndex: 0, mayMove: false }));
  const withZones = await Promise.all(
    spread.map(async (machine) => ({
      ...machine,
      zones: zonesOf(inVpcOfFirst(await subnetsFor(aws, cluster, machine.spec.subnet))),
    })),
  );
  const alike = [...groupBy(withZones, ({ zones }) => zones.join())];
  return new Map(alike.flatMap(([zones, some]) => [...spreadOver(zones.split(','), [...some, ...others])]));
}

/** The change of subnet or zone that a request forces on a machine, if any. `zone` is the one that the spread gives it. */
export async function moveOf(
  aws: Aws,
  request: AcceptedCreate,
  current: CurrentMachine,
  zone?: string,
): Promise<FieldChange | undefined> {
  const { cluster, spec, role } = request;
  const { incarnation, instance, isGone, isAdopted } = current;
  // Tags do not tell which subnets were allowed.
  const isToBeChecked =
    hasNewPlaces(request, incarnation) || (!incarnation.applied && !incarnation.ready && !isAdopted);
  if (!instance || isGone || spec.networkInterfaces?.length || !isToBeChecked) return undefined;

  const known = await withExistingSubnets(aws, cluster);
  const allowed = await Promise.all(candidateSpecs(request).map(({ subnet }) => subnetsFor(aws, known, subnet)));
  const isAllowed = allowed.flat().some(({ subnetId }) => subnetId === instance.subnetId);
  if (isAllowed && instance.zone === (zone ?? instance.zone)) return undefined;

  const next = await resolveNetwork(aws, cluster, role, spec, {
    ...request,
    preferred: { zone: zone ?? instance.zone },
  });
  return isAllowed
    ? { path: 'availabilityZone', from: instance.zone, to: next.availabilityZone }
    : { path: spec.subnet?.id ? 'spec.subnet.id' : 'subnetId', from: instance.subnetId, to: next.subnetId };
}
