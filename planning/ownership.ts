import type { Tags } from '../contract/core/ec2.js';
import { groupBy, someOf } from '../contract/core/lists.js';
import { type InstanceView, isEnding } from '../model/instance.js';
import { incarnationsIn, isOnRecord, type Ledger, resourcesOf } from '../model/ledger.js';
import { incarnationOf, isAdoptionToken, readFacts, readMemberFacts, startOf } from '../model/tags.js';

// The one answer to "is this instance ours?". "Launch more like this" and a restore from a backup copy every tag, so tags
// count only together with something that cannot be copied.

export interface Identity {
  id: string;
  /** The token of the call that launched the instance, as EC2 shows it. */
  clientToken?: string;
  firstLaunchedAt: number;
  tags: Tags;
}

/** Reads an instance's tags. A copy gets no `facts` and no `member`, so no search takes it for a machine or a member. */
export function ownershipOf(instance: Identity): Pick<InstanceView, 'facts' | 'member' | 'copyOf'> {
  const facts = readFacts(instance.tags);
  const member = facts ? undefined : readMemberFacts(instance.tags);
  if (facts) return wereWrittenFor(instance, facts) ? { facts } : { copyOf: { kind: 'machine', name: facts.machine } };
  if (member) return wereWrittenFor(instance, member) ? { member } : { copyOf: { kind: 'pool', name: member.pool } };
  return {};
}

function wereWrittenFor(instance: Identity, { token, instanceId }: { token: string; instanceId?: string }): boolean {
  if (instanceId) return instanceId === instance.id;
  // Up to 0.3.0 an adoption wrote no id. Its instance is older than its request, and one launched with its tags is newer.
  if (isAdoptionToken(token)) return instance.firstLaunchedAt <= startOf(incarnationOf(token));
  return isLaunchOf(instance, incarnationOf(token));
}

/** The attempt is not compared, because a repair of lost tags does not know which attempt made the instance. */
export function isLaunchOf({ clientToken = '' }: Pick<Identity, 'clientToken'>, incarnation: string): boolean {
  return incarnationOf(clientToken) === incarnation;
}

/** Whether only its age speaks for an instance, which is no proof if someone has put the tags on an older one. */
export function isPresumed({ facts }: InstanceView): boolean {
  return facts !== undefined && isAdoptionToken(facts.token) && !facts.instanceId;
}

/** Whether the ledger says that the incarnation had an instance other than this one. */
export function hadOtherInstance(ledger: Ledger, incarnation: string, instanceId: string): boolean {
  const recorded = resourcesOf(incarnationsIn(ledger), 'instance').map((one) => `${one.incarnation}/${one.id}`);
  const known = [...recorded, ...ledger.retired].filter((entry) => entry.startsWith(`${incarnation}/`));
  return known.length > 0 && !known.includes(`${incarnation}/${instanceId}`);
}

export interface Claims {
  own: InstanceView[];
  copies: InstanceView[];
  /** The ids of copies of which one may be the machine's own, though nothing tells which. */
  disputed: string[];
}

/** Sorts the instances that have one machine's tags. An instance on record is the machine's, whatever its tags. */
export function judgeClaims(instances: InstanceView[], ledger: Ledger): Claims {
  const unrecorded = instances.filter(({ id }) => !isOnRecord(ledger, id));
  const presumed = unrecorded.filter(isPresumed);
  const refuted = presumed.filter(({ id, facts }) => hadOtherInstance(ledger, facts?.incarnation ?? '', id));
  const rivals = groupBy(presumed, (one) => (refuted.includes(one) ? undefined : one.facts?.incarnation));
  const disputed = [...rivals.values()].filter((claimants) => claimants.length > 1).flat();
  const copies = [...unrecorded.filter(({ copyOf }) => copyOf), ...refuted, ...disputed];
  return {
    own: instances.filter((one) => !copies.includes(one)),
    copies,
    disputed: disputed.every(isEnding) ? [] : disputed.map(({ id }) => id),
  };
}

const COPIES_IN_A_WARNING = 200;

/** Names the copies that are still up. */
export function copyWarnings(copies: InstanceView[]): string[] {
  const named = copies
    .filter((copy) => !isEnding(copy))
    .map(({ id, copyOf, facts }) => `${id} (${copyOf?.kind ?? 'machine'} ${copyOf?.name ?? facts?.machine ?? ''})`);
  if (named.length === 0) return [];
  return [
    `these instances are left alone, since they have a copy of Millwright's tags and nothing shows that it launched or adopted them: ` +
      `${someOf(named, COPIES_IN_A_WARNING, ', ')}. Remove their millwright/ tags, or adopt them`,
  ];
}

export function disputeMessage(machine: string, ids: string[]): string {
  return (
    `Instances ${someOf(ids, 10, ', ')} have the same tags of machine ${machine}, and no record says which was adopted. ` +
    'Remove the millwright/ tags from all but that one.'
  );
}
