import type { Finding } from '../../contract/schemas/results.js';
import { describeState, isEnding } from '../../model/instance.js';
import { DATA_KINDS, ofKind, resourceIds } from '../../model/resources.js';
import type { Found } from './search.js';
import type { SurveyedMachine } from './survey.js';

/** A finding, with the resource that `fix` may remove. An instance is never one. */
export interface Discrepancy {
  finding: Finding;
  removable?: Found['resource'];
}

export interface Clock {
  now: number;
  lagWindowMs: number;
}

export function instanceFindings(
  { name, record, instances }: SurveyedMachine,
  { now, lagWindowMs }: Clock,
): Discrepancy[] {
  if (record?.isOpen && record.queue.length > 0) return [];
  const machine = record?.isOpen ? record.ledger.machine : undefined;
  const finding = (kind: string, id: string, detail: string): Discrepancy => ({
    finding: { kind, id, detail, machine: name },
  });

  const unknown = `It is tagged as machine ${name}, and no open record has it. A create or delete of ${name} takes it over.`;
  const unrecorded = instances
    .filter((instance) => !isEnding(instance) && instance.facts?.incarnation !== machine?.id)
    .map(({ id }) => finding('unrecorded-instance', id, unknown));

  const troubled = ofKind(machine?.resources ?? [], 'instance').flatMap(({ id, launchedAt }) => {
    const instance = instances.find((candidate) => candidate.id === id);
    const mayLag = now - (machine?.ready?.at ?? launchedAt) < lagWindowMs;
    if (instance ? ['pending', 'running'].includes(instance.state) : mayLag) return [];
    const detail = `The instance of machine ${name} is ${describeState(instance)}. Delete the machine to free its name.`;
    return [finding(!instance || isEnding(instance) ? 'instance-gone' : 'instance-stopped', id, detail)];
  });
  return [...unrecorded, ...troubled];
}

/** A record whose lock is held by a workflow that has closed, or whose removal was never finished. */
export function unfinishedFinding({ name }: SurveyedMachine): Discrepancy {
  const detail = `A create or delete of machine ${name} did not finish. Run either again.`;
  return { finding: { kind: 'unfinished', id: name, detail, machine: name } };
}

export function resourceFindings(
  { owner, resource }: Found,
  { record, instances }: SurveyedMachine,
  { now }: Clock,
): Discrepancy[] {
  const isData = ofKind([resource], ...DATA_KINDS).length > 0;
  const recorded = record?.ledger.machine?.id === owner.incarnation ? record.ledger.machine : undefined;
  const live = instances.find(
    (instance) => instance.facts?.incarnation === owner.incarnation && instance.state !== 'terminated',
  );
  const found = (kind: string, detail: string, isRemovable: boolean): Discrepancy[] => {
    const [id = '', ...moreChunks] = resourceIds(resource);
    const what = `The ${resource.kind}${moreChunks.length > 0 ? ` (one of ${moreChunks.length + 1} chunks)` : ''} of machine ${owner.machine}`;
    return [
      {
        finding: { kind, id, detail: `${what} ${detail}.`, machine: owner.machine },
        removable: isRemovable ? resource : undefined,
      },
    ];
  };

  if (!recorded && !live) return found('left-behind', 'has outlived it', true);
  if (record?.isOpen && record.queue.length > 0) return [];
  const expiresAt = recorded ? (recorded.dataExpiresAt ?? 0) : (live?.launchedAt ?? 0) + (live?.facts?.ttlMs ?? 0);
  if (isData && now > expiresAt) return found('expired-data', 'is past its ttl', true);
  if (recorded && record?.isOpen) return [];
  return found('unrecorded-resource', 'is in use, and no open record has it', false);
}
