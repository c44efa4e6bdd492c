import { type Emulator, emulatorAt, IMAGE } from '../../testing/aws.js';
import { HOLDING_KINDS, holdingsOf as allHoldingsOf } from '../../testing/holdings.js';

export { IMAGE, REGION } from '../../testing/aws.js';
export type { Holding } from '../../testing/holdings.js';

export type Aws = Emulator;

export const awsAt = emulatorAt;

export const tagsOf = ({ Tags = [] }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));

export async function describeInstance({ ec2 }: Aws, id: string) {
  return (await ec2.describeInstances({ InstanceIds: [id] })).Reservations[0].Instances[0];
}

export async function userDataOf({ ec2 }: Aws, InstanceId: string) {
  const { UserData } = await ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
  return Buffer.from(UserData.Value, 'base64');
}

/** An instance that the engine did not launch. */
export async function launchForeign({ ec2 }: Aws, tags: Record<string, string> = { Name: 'foreign' }) {
  const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
  const { Instances } = await ec2.runInstances({
    ImageId: IMAGE,
    InstanceType: 'm5.large',
    MinCount: 1,
    MaxCount: 1,
    TagSpecifications: [{ ResourceType: 'instance', Tags }],
  });
  return Instances[0].InstanceId;
}

const KINDS = HOLDING_KINDS.filter((kind) => kind !== 'volume');

/** Volumes aside: a look at them makes moto slower at every later launch. */
export const holdingsOf = (aws: Aws) => allHoldingsOf(aws, KINDS);
