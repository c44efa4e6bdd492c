import { someOf } from '../../contract/core/lists.js';
import type { Applied } from '../../model/fields.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { Aws } from '../aws/sessions.js';
import { withUnencryptedDisks } from '../ec2/disks.js';
import type { Survey, SurveyedMachine, SurveyedPool } from '../surveys/survey.js';

/** A plan's warning of disks that are not encrypted. EC2 is asked only about those that the engine has not encrypted itself. */
export async function unencryptedIn(aws: Aws, { machines, pools }: Survey): Promise<string[]> {
  const owners = [
    ...machines.map((machine) => ({ name: `machine ${machine.name}`, instances: doubtfulInstancesOf(machine) })),
    ...pools.map((pool) => ({ name: `pool ${pool.name}`, instances: doubtfulMembersOf(pool) })),
  ];
  const all = owners.flatMap(({ instances }) => instances);
  const found = await withUnencryptedDisks(aws, all);
  const names = owners.filter(({ instances }) => instances.some(({ id }) => found.has(id))).map(({ name }) => name);
  const advice = 'A new instance has encrypted disks, unless its spec says false';
  return names.length > 0 ? [`these have disks that are not encrypted: ${someOf(names, 50, ', ')}. ${advice}`] : [];
}

function encryptsAll(applied: Applied | undefined): boolean {
  return !!applied && !Object.entries(applied.fields).some(([path, value]) => path.endsWith('.encrypted') && !value);
}

// Launches have encrypted by default since 0.3.0, which was also the first to note `bootstrapDigest` and a member's type.

function doubtfulInstancesOf({ instances, instance: own, current }: SurveyedMachine): InstanceView[] {
  const isEncrypted = current?.bootstrapDigest !== undefined && encryptsAll(current.applied);
  return instances.filter((instance) => !isEnding(instance) && !(isEncrypted && instance === own));
}

function doubtfulMembersOf({ state: { members, ledger } }: SurveyedPool): InstanceView[] {
  const isEncrypted = encryptsAll(ledger.settings?.applied);
  return members.flatMap(({ instance, revision }) =>
    isEncrypted && revision === ledger.settings?.revision && instance?.member?.instanceType ? [] : (instance ?? []),
  );
}
