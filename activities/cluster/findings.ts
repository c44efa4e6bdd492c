import { memberName } from '../../contract/pools.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { pathsOf } from '../../model/fields.js';
import { type Clock, describeState, isEnding, isGone } from '../../model/instance.js';
import type { Discrepancy } from '../../model/inventory.js';
import { type Incarnation, incarnationsIn, instanceOf, isOnRecord } from '../../model/ledger.js';
import { halfRolledMessage } from '../../model/pool.js';
import { DATA_KINDS, ofKind, type Registration, resourceIds } from '../../model/resources.js';
import { driftOf, lostTags, typeDrift } from '../../planning/drift.js';
import type { StoredRecord } from '../records/store.js';
import { balancerDrift } from './compare.js';
import type { Found } from './search.js';
import type { SurveyedMachine, SurveyedPool } from './survey.js';

function finding(kind: string, id: string, detail: string, machine: string): Discrepancy {
  return { finding: { kind, id, detail, machine } };
}

function isBusy({ isOpen, queue }: StoredRecord<'machine' | 'pool'>): boolean {
  return isOpen && queue.length > 0;
}

/** `missing` are the registrations, of any machine, that their balancers do not have. */
export function machineFindings(
  { name, record, instances }: SurveyedMachine,
  missing: Registration[],
  clock: Clock,
): Discrepancy[] {
  const { machine, successor } = record.ledger;
  const findings: Discrepancy[] = [];
  if (record.queue.length === 0 && (successor ?? (machine?.stage ?? 'established') !== 'established')) {
    const work = successor
      ? `A replacement of machine ${name} did not finish. Run it`
      : `A create or delete of machine ${name} did not finish. Run either`;
    findings.push(finding('unfinished', name, `${work} again.`, name));
  }
  if (isBusy(record)) return findings;

  const ledger = record.isOpen ? record.ledger : undefined;
  const unknown = `It is tagged as machine ${name}, and no open record has it. A create or delete of ${name} takes it over.`;
  const unrecorded = instances.filter(
    (instance) => !isEnding(instance) && !isOnRecord(ledger, instance.id, instance.facts?.token),
  );
  findings.push(...unrecorded.map(({ id }) => finding('unrecorded-instance', id, unknown, name)));

  const id = instanceOf(ledger?.machine)?.id;
  if (!machine || !id) return findings;
  const instance = instances.find((candidate) => candidate.id === id);
  const hasEnded = isGone(machine, instance, clock);
  if (hasEnded || instance?.state.startsWith('stop')) {
    const detail = `The instance of machine ${name} is ${describeState(instance)}. Replace the machine, or delete it to free its name.`;
    findings.push(finding(hasEnded ? 'instance-gone' : 'instance-stopped', id, detail, name));
  }
  if (!instance || hasEnded || machine.stage !== 'established') return findings;
  const { tags, ...settings } = machine.applied?.settings ?? { tags: {}, securityGroupIds: [], metadataOptions: {} };
  const drift = driftOf({ ...settings, tags: { ...tags, ...lostTags(name, machine, instance) } }, instance);
  return [
    ...findings,
    ...driftFindings(name, id, [
      ...drift,
      ...typeDrift(machine.applied?.fields ?? {}, instance, machine),
      ...balancerDrift(missing.filter(({ instanceId }) => instanceId === id)),
    ]),
  ];
}

export function poolFindings({ name: pool, record, state }: SurveyedPool): Discrepancy[] {
  if (isBusy(record)) return [];
  const { settings } = record.ledger;
  const lost = record.ledger.members.filter((id) => id in state.ledger.gone);
  const { outdated, members } = state.ledger;
  return [
    ...(outdated ? [finding('unfinished', pool, halfRolledMessage(pool, outdated, members.length), pool)] : []),
    ...lost.map((id) =>
      finding(
        'instance-gone',
        id,
        `Pool ${pool} has lost this member, and not made it again yet.`,
        memberName(pool, id),
      ),
    ),
    ...state.members.flatMap(({ id, instance, unhealthySince }) => {
      const name = memberName(pool, id);
      if (!record.isOpen || !settings)
        return [
          finding(
            'unrecorded-instance',
            id,
            `It is tagged as a member of pool ${pool}, which has no open record. An apply takes it over.`,
            name,
          ),
        ];
      if (unhealthySince !== undefined)
        return instance?.state.startsWith('stop')
          ? [finding('instance-stopped', id, `This member of pool ${pool} is ${describeState(instance)}.`, name)]
          : [finding('instance-impaired', id, `This member of pool ${pool} runs, and fails a status check.`, name)];
      return instance
        ? driftFindings(name, id, [
            ...driftOf(settings.applied.settings, instance),
            ...typeDrift(settings.applied.fields, instance),
          ])
        : [];
    }),
  ];
}

function driftFindings(name: string, id: string, drift: FieldChange[]): Discrepancy[] {
  return drift.length > 0
    ? [
        finding(
          'drift',
          id,
          `Machine ${name} has been changed outside the engine: ${pathsOf(drift)}. An apply puts it right.`,
          name,
        ),
      ]
    : [];
}

/** What is known of whatever a resource was made for. */
interface Use {
  isRecorded: boolean;
  isLive: boolean;
  expiresAt: number;
}

export function resourceFindings(found: Found, owner: SurveyedMachine | SurveyedPool, { now }: Clock): Discrepancy[] {
  const {
    resource,
    owner: { machine },
  } = found;
  const { isRecorded, isLive, expiresAt } = 'state' in owner ? useByPool(found, owner) : useByMachine(found, owner);
  const described = (kind: string, detail: string, isRemovable: boolean): Discrepancy[] => {
    const [id = '', ...moreChunks] = resourceIds(resource);
    const chunks = moreChunks.length > 0 ? ` (one of ${moreChunks.length + 1} chunks)` : '';
    const what = `The ${resource.kind}${chunks} of ${'state' in owner ? 'pool' : 'machine'} ${owner.name}`;
    return [{ ...finding(kind, id, `${what} ${detail}.`, machine), removable: isRemovable ? resource : undefined }];
  };

  if (!isRecorded && !isLive) return described('left-behind', 'has outlived it', true);
  const isExpired = ofKind([resource], ...DATA_KINDS).length > 0 && now > expiresAt;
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
