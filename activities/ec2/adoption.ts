import { CreateTagsCommand, DeleteTagsCommand } from '@aws-sdk/client-ec2';
import { oldAdopterOf } from '../../compat/0.1.0/activities.js';
import { descriptiveTags, type Tags } from '../../contract/core/ec2.js';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_TAGS } from '../../contract/core/limits.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { describeState, type InstanceView } from '../../model/instance.js';
import { isOnRecord, type MachineRef } from '../../model/ledger.js';
import type { Sent } from '../../model/messages.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { AdoptionTags } from '../../model/resources.js';
import type { DataOwner } from '../../model/stored-names.js';
import { ADOPTED, clientToken, factTags } from '../../model/tags.js';
import { factsOf } from '../../planning/fields.js';
import { describeMismatches, mismatches } from '../../planning/launch-form.js';
import { managedMessage, otherManagerOf } from '../../planning/manager.js';
import { hadOtherInstance } from '../../planning/ownership.js';
import { AwsError, failureFor } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { withLock, write } from '../records/lock.js';
import { readRecord, recordOf } from '../records/store.js';
import type { Remover } from '../runtime/remover.js';
import { isFirstAttempt } from '../runtime/waiting.js';
import { shownOf } from './disks.js';
import { describeInstance } from './instances.js';

export interface AdoptionPlan {
  launchedAt: number;
  /** The engine's own, and other keys that the instance lacks, so that removing them takes nothing of the user's. */
  tags: Tags;
  warnings: string[];
}

const CLOUD_PROVIDER_TAG = 'kubernetes.io/cluster/';

/** Checks that an instance can be adopted, and returns the tags that it needs. `mayTakeFrom` judges an owner in its tags. */
export async function planAdoption(
  engine: Pick<Engine, 'aws'> & Partial<Pick<Engine, 'manager'>>,
  request: AcceptedCreate,
  mayTakeFrom: (owner: DataOwner) => Promise<boolean> | boolean,
): Promise<AdoptionPlan> {
  const { cluster, incarnation, adopts: id = '' } = request;
  const path = request.spec.instanceID ? 'spec.instanceID' : 'spec.providerID';
  const aws = await engine.aws.open(cluster);
  const instance = await describeInstance(aws, id);
  if (!instance) throw RequestError.at(path, `instance ${id} does not exist in ${cluster.region}`);

  const other = engine.manager && otherManagerOf(engine.manager, [instance]);
  if (other) throw failure('Conflict', `${managedMessage(`Instance ${id}`, other)} Release it there first.`);
  if (instance.member) throw failure('Conflict', `Instance ${id} is a member of pool ${instance.member.pool}.`);
  const owner = instance.facts;
  if (owner && !(await mayTakeFrom(owner))) {
    throw failure('Conflict', `Instance ${id} belongs to machine ${owner.machine} of cluster ${owner.cluster}.`);
  }
  if (instance.state !== 'running' && instance.state !== 'pending') {
    throw failure('Conflict', `Instance ${id} is ${describeState(instance)}. Only a running instance can be adopted.`);
  }

  const token = clientToken(incarnation, ADOPTED);
  const tags = {
    ...lacking(instance.tags, descriptiveTags(cluster, request)),
    ...factTags({
      ...factsOf(request),
      token,
      ttlMs: 0,
      extras: [],
      instanceType: instance.instanceType,
      instanceId: id,
      manager: engine.manager,
    }),
  };
  const total = Object.keys({ ...instance.tags, ...tags }).filter((key) => !key.startsWith('aws:')).length;
  if (total > MAX_TAGS)
    throw RequestError.at(path, `instance ${id} would have ${total} tags, and EC2 allows ${MAX_TAGS}`);
  const warnings = [
    ...managerWarnings(instance),
    ...describeMismatches(id, await mismatchesOf(aws, request, instance)),
  ];
  return { launchedAt: instance.launchedAt, tags, warnings };
}

/** What else launches and terminates instances, by the tag that it gives them. */
const MANAGERS = {
  'aws:autoscaling:groupName': 'Auto Scaling group',
  'aws:ec2spot:fleet-request-id': 'Spot Fleet',
  'karpenter.sh/nodepool': 'Karpenter NodePool',
  // Last, because the others launch through a fleet too.
  'aws:ec2:fleet-id': 'EC2 Fleet',
};

export function managerWarnings({ id, tags }: InstanceView): string[] {
  const [key, kind] = Object.entries(MANAGERS).find(([tag]) => tags[tag]) ?? [];
  if (!key || !kind) return [];
  return [
    `instance ${id} belongs to ${kind} ${tags[key] ?? ''}, which may terminate it, and may launch another ` +
      'when Millwright deletes it. Take it out of that first',
  ];
}

/** The fields in which an adopted instance differs from its request. */
export async function mismatchesOf(aws: Aws, request: AcceptedCreate, instance: InstanceView): Promise<FieldChange[]> {
  const { cluster, fields, spec, failureDomain } = request;
  const place = [
    { path: 'spec.subnet.id', from: instance.subnetId, to: spec.subnet?.id },
    { path: 'failureDomain', from: instance.zone, to: failureDomain },
  ];
  return [
    ...mismatches({ cluster, fields }, await shownOf(aws, instance, fields)),
    ...place.filter(({ from, to }) => to && to !== from),
  ];
}

/** Kubernetes' cloud provider reads the cluster's name from an instance's tags, so a live node must not get a second. */
function lacking(present: Tags, wanted: Tags): Tags {
  const slotOf = (key: string): string => (key.startsWith(CLOUD_PROVIDER_TAG) ? CLOUD_PROVIDER_TAG : key);
  const filled = new Set(Object.keys(present).map(slotOf));
  return Object.fromEntries(Object.entries(wanted).filter(([key]) => !filled.has(slotOf(key))));
}

export async function inspectForAdoption(engine: Engine, request: AcceptedCreate): Promise<AdoptionPlan> {
  const aws = await engine.aws.open(request.cluster);
  // A lagging read may still show the tags of an adoption that was rolled back.
  return planAdoption(engine, request, async ({ cluster, machine, incarnation }) => {
    const { ledger } = await readRecord(engine, recordOf('machine', aws, cluster, machine));
    return ledger.retired.includes(incarnation) || hadOtherInstance(ledger, incarnation, request.adopts ?? '');
  });
}

/** Reserves an instance for one machine, under a lock. Tags lag, so two machines could each see it as unowned. */
export async function reserveInstance(
  engine: Engine,
  { cluster, name }: MachineRef,
  instanceId: string,
): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const place = `${aws.account}/${aws.region}/${instanceId}`;
  const id = `millwright/instance/${place}`;
  const address = { kind: 'lock' as const, id, cluster: cluster.name, name: instanceId };
  const ours = recordOf('machine', aws, cluster.name, name).id;
  await withLock(engine, address, 'clean', async ({ lease, ledger }) => {
    const owner = ledger.note ?? (await oldAdopterOf(engine, place)) ?? ours;
    if (owner !== ours && isOnRecord((await readRecord(engine, { kind: 'machine', id: owner })).ledger, instanceId)) {
      throw failure('Conflict', `Instance ${instanceId} has just been adopted by another machine: ${owner}.`);
    }
    await write(engine, address, { lease, ledger: { revision: ledger.revision + 1, note: ours } });
  });
}

export async function tagInstance(
  engine: Engine,
  { cluster }: MachineRef,
  instanceId: string,
  tags: Tags,
): Promise<Sent<null>> {
  const aws = await engine.aws.open(cluster);
  try {
    await aws.clients.ec2.send(new CreateTagsCommand({ Resources: [instanceId], Tags: toTagList(tags) }));
    return { outcome: 'made', value: null };
  } catch (error) {
    if (!(error instanceof AwsError) || error.isTransient || !isFirstAttempt()) throw error;
    return { outcome: 'refused', refusal: failureFor(error, 'spec.instanceID') };
  }
}

export const adoptionTagsRemover: Remover<AdoptionTags> =
  ({ aws }, { instanceId, incarnation, keys }) =>
  async () => {
    // A later adoption has written its own values under the same keys.
    const owner = (await describeInstance(aws, instanceId))?.facts?.incarnation ?? '';
    if (owner > incarnation) return 'already-gone';
    await aws.clients.ec2.send(new DeleteTagsCommand({ Resources: [instanceId], Tags: keys.map((Key) => ({ Key })) }));
    return 'deleted';
  };
