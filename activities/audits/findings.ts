import { memberName } from '../../contract/core/pools.js';
import type { FieldChange, Finding } from '../../contract/schemas/results.js';
import { type Applied, pathsOf } from '../../model/fields.js';
import { describeState } from '../../model/instance.js';
import type { Discrepancy } from '../../model/inventory.js';
import { type Incarnation, incarnationsIn, instanceOf } from '../../model/ledger.js';
import { halfRolledMessage, memberIds } from '../../model/pool.js';
import { DATA_KINDS, ofKind, type Registration, resourceIds } from '../../model/resources.js';
import { driftOf, lostTags, typeDrift } from '../../planning/drift.js';
import type { Member } from '../../planning/pool-state.js';
import type { AddressDrift } from '../ec2/address-drift.js';
import { balancerDrift } from '../plans/compare-machine.js';
import type { SurveyedMachine, SurveyedPool } from '../surveys/survey.js';
import type { Found } from './search.js';

export function finding(kind: Finding['kind'], id: string, machine: string, detail: string): Discrepancy {
  return { finding: { kind, id, detail, machine } };
}

function isBusy({ isOpen, queue }: (SurveyedMachine | SurveyedPool)['record']): boolean {
  return isOpen && queue.length > 0;
}

/** `missing` are the registrations, of any machine, that their balancers do not have. */
export function machineFindings(
  surveyed: SurveyedMachine,
  missing: Registration[],
  { strayAddress, releasedAddress }: AddressDrift = {},
): Discrepancy[] {
  const { name, record, life, lockedFor, unrecorded, instance, instanceState } = surveyed;
  const { machine } = record.ledger;
  const findings: Discrepancy[] = [];
  if (machine && life !== 'established' && !lockedFor) {
    const [work, it] = life === 'replacing' ? ['replacement', 'it'] : ['create or delete', 'either'];
    findings.push(finding('unfinished', name, name, `A ${work} of machine ${name} did not finish. Run ${it} again.`));
  }
  if (isBusy(record)) return findings;

  const unknown = `It is tagged as machine ${name}, and no open record has it. A create or delete of ${name} takes it over.`;
  findings.push(...unrecorded.map(({ id }) => finding('unrecorded-instance', id, name, unknown)));
  const id = instanceOf(machine)?.id;
  if (!record.isOpen || !machine || !id) return findings;
  if (instanceState === 'gone' || instanceState === 'stopped') {
    const detail = `The instance of machine ${name} is ${describeState(instance)}. Replace the machine, or delete it to free its name.`;
    findings.push(finding(`instance-${instanceState}`, id, name, detail));
  }
  if (!instance || instanceState === 'gone' || machine.stage !== 'established') return findings;

  const { tags, ...settings } = machine.applied?.settings ?? { tags: {}, securityGroupIds: [], metadataOptions: {} };
  const drift = [
    ...driftOf({ ...settings, tags: { ...tags, ...lostTags(name, machine, instance) } }, instance),
    ...typeDrift(machine.applied?.fields ?? {}, instance, machine),
    ...balancerDrift(missing.filter(({ instanceId }) => instanceId === id)),
    ...(strayAddress ? [strayAddress] : []),
  ];
  if (releasedAddress) findings.push(finding('drift', id, name, `${releasedAddress}.`));
  return [...findings, ...driftFindings(name, id, drift)];
}

export function poolFindings({ name: pool, record, state }: SurveyedPool): Discrepancy[] {
  if (isBusy(record)) return [];
  const { outdated, gone } = state.ledger;
  const settings = record.isOpen ? record.ledger.settings : undefined;
  const lost = memberIds(record.ledger).filter((id) => id in gone);
  const lostDetail = `Pool ${pool} has lost this member, and not made it again yet.`;
  const { length: size } = state.members;
  const isShort = lost.length === 0 && settings && size < settings.replicas;
  const why = state.ledger.backoff?.failure.message ?? '';
  return [
    ...(isShort
      ? [finding('pool-short', pool, pool, `Pool ${pool} has ${size} of ${settings.replicas} members. ${why}`.trim())]
      : []),
    ...(outdated ? [finding('unfinished', pool, pool, halfRolledMessage(pool, outdated, state.members.length))] : []),
    ...lost.map((id) => finding('instance-gone', id, memberName(pool, id), lostDetail)),
    ...state.members.flatMap((member) => memberFindings(pool, member, settings?.applied)),
  ];
}

function memberFindings(pool: string, { id, instance, state }: Member, applied?: Applied): Discrepancy[] {
  const name = memberName(pool, id);
  const found = (kind: Finding['kind'], detail: string): Discrepancy[] => [finding(kind, id, name, detail)];
  if (!applied)
    return found(
      'unrecorded-instance',
      `It is tagged as a member of pool ${pool}, which has no open record. An apply takes it over.`,
    );
  if (state === 'stopped')
    return found('instance-stopped', `This member of pool ${pool} is ${describeState(instance)}.`);
  if (!instance) return [];
  return driftFindings(name, id, [...driftOf(applied.settings, instance), ...typeDrift(applied.fields, instance)]);
}

function driftFindings(name: string, id: string, drift: FieldChange[]): Discrepancy[] {
  const detail = `Machine ${name} has been changed outside the engine: ${pathsOf(drift)}. An apply puts it right.`;
  return drift.length > 0 ? [finding('drift', id, name, detail)] : [];
}

/** What is known of the incarnation for which a resource was made. */
interface Use {
  isRecorded: boolean;
  isLive: boolean;
  expiresAt: number;
}

export function resourceFindings(found: Found, owner: SurveyedMachine | SurveyedPool): Discrepancy[] {
  const { resource } = found;
  const { isRecorded, isLive, expiresAt } = 'state' in owner ? useByPool(found, owner) : useByMachine(found, owner);
  const described = (kind: Finding['kind'], detail: string, isRemovable: boolean): Discrepancy[] => {
    const [id = '', ...moreChunks] = resourceIds(resource);
    const chunks = moreChunks.length > 0 ? ` (one of ${moreChunks.length + 1} chunks)` : '';
    const what = `The ${resource.kind}${chunks} of ${'state' in owner ? 'pool' : 'machine'} ${owner.name}`;
    return [
      {
        ...finding(kind, id, found.owner.machine, `${what} ${detail}.`),
        removable: isRemovable ? resource : undefined,
      },
    ];
  };

  if (!isRecorded && !isLive) return described('left-behind', 'has outlived it', true);
  const isExpired = ofKind([resource], ...DATA_KINDS).length > 0 && Date.now() > expiresAt;
  // An expiry holds the lock each time that it tries again, which must not hide the data that it cannot remove.
  const isOnlyExpiring = isExpired && owner.record.queue.every(({ intent }) => intent === 'clean');
  if (isBusy(owner.record) && !isOnlyExpiring) return [];
  if (isExpired) return described('expired-data', 'is past its ttl', true);
  return isRecorded && owner.record.isOpen
    ? []
    : described('unrecorded-resource', 'is in use, and no open record has it', false);
}

function useByMachine({ owner, resource }: Found, { record, instances }: SurveyedMachine): Use {
  // An address that is being moved may still have the old incarnation's token.
  const holds = ({ resources }: Incarnation): boolean =>
    'id' in resource && resources.some((own) => 'id' in own && own.id === resource.id);
  const recorded = incarnationsIn(record.ledger).find(
    (incarnation) => incarnation.id === owner.incarnation || holds(incarnation),
  );
  const live = instances.find(({ facts, state }) => facts?.incarnation === owner.incarnation && state !== 'terminated');
  const expiresAt = recorded ? (recorded.dataExpiresAt ?? 0) : (live?.launchedAt ?? 0) + (live?.facts?.ttlMs ?? 0);
  return { isRecorded: recorded !== undefined, isLive: live !== undefined, expiresAt };
}

function useByPool({ owner }: Found, { record, state }: SurveyedPool): Use {
  const [recorded, known] = [record.ledger, state.ledger].map(({ copies }) =>
    copies.find(({ incarnation }) => incarnation === owner.incarnation),
  );
  return { isRecorded: recorded !== undefined, isLive: known !== undefined, expiresAt: known?.expiresAt ?? 0 };
}
