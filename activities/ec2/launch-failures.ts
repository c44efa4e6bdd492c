import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { describeState, type InstanceView } from '../../model/instance.js';
import type { Failure } from '../../model/messages.js';
import { type AwsError, failureFor } from '../aws/errors.js';

export function launchFailure(error: AwsError, cluster?: Cluster): Failure {
  if (!error.code.startsWith('Idempotent')) return failureFor(error, fieldToBlame(error, cluster));
  const message = `EC2 has used this launch's token, but shows no instance for it: ${error.message}. Try again.`;
  return { type: 'LaunchFailed', message, details: { awsCode: error.code } };
}

const UNSEEN =
  /^Invalid(Group|SecurityGroupID|SubnetID|KeyPair|NetworkInterfaceID|HostID|PlacementGroup)\.(NotFound|Unknown)$/i;

/** Whether EC2 may only be slow to see a new resource. It refuses one that is moments old just as it does a misspelt one. */
export function mayBeTooNew(error: AwsError): boolean {
  return fieldToBlame(error) === 'spec.iamInstanceProfile' || UNSEEN.test(error.code);
}

const FIELD_BY_CODE: [RegExp, string][] = [
  [/^InvalidAMIID/, 'spec.ami.id'],
  [/^InvalidSubnet/, 'spec.subnet'],
  [/^Invalid(Group|SecurityGroup)/, 'spec.additionalSecurityGroups'],
  [/^InvalidKeyPair/, 'spec.sshKeyName'],
  [/^InvalidNetworkInterface/, 'spec.networkInterfaces'],
  [/^InvalidPlacementGroup/, 'spec.placementGroupName'],
  [/^InvalidHost/, 'spec.hostID'],
  [/^InvalidCapacityReservation/, 'spec.capacityReservationId'],
  [/^InvalidInstanceType/, 'spec.instanceType'],
];

/** Where EC2's code does not tell the fields apart, its message does, by quoting the value. */
export function fieldToBlame({ code, awsMessage }: AwsError, cluster?: Cluster): string {
  // EC2 has no code for a bad profile: it says InvalidParameterValue.
  if (/IAM Instance Profile|iamInstanceProfile|no associated IAM Roles/i.test(awsMessage))
    return 'spec.iamInstanceProfile';

  const [device] = /\/dev\/[\w/]+|\bxvd[a-z]+\b/.exec(awsMessage) ?? [];
  if (device) return ['/dev/sda1', '/dev/xvda'].includes(device) ? 'spec.rootVolume' : 'spec.nonRootVolumes';
  if (code === 'InvalidBlockDeviceMapping' && awsMessage.includes('snapshot')) return 'spec.rootVolume';

  const quoted = awsMessage.split(/[^\w-]+/);
  const [role] = Object.entries(cluster?.securityGroups ?? {}).find(([, id]) => quoted.includes(id)) ?? [];
  if (role) return `cluster.securityGroups.${role}`;
  if (code.startsWith('InvalidKeyPair') && awsMessage.includes(`'${cluster?.sshKeyName ?? ''}'`))
    return 'cluster.sshKeyName';
  return FIELD_BY_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? 'spec';
}

/** Fails if the instance has stopped or ended. AWS's errors after a launch read the same for that as for one not yet ready. */
export function throwIfDead(instance: InstanceView | undefined): void {
  if (!instance || instance.state === 'pending' || instance.state === 'running') return;
  const message = `Instance ${instance.id} ran, but is now ${describeState(instance)}. Find out what ended it, then try again.`;
  throw failure('LaunchFailed', message, { awsCode: instance.stateReason?.code });
}
