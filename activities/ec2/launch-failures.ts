import type { Failure } from '../../model/messages.js';
import { AwsError, failureFor } from '../aws/errors.js';

export function launchFailure(error: AwsError): Failure {
  if (!error.code.startsWith('Idempotent')) return failureFor(error, fieldToBlame(error));
  const message = `EC2 has used this launch's token, but shows no instance for it: ${error.message}. Try again.`;
  return { type: 'LaunchFailed', message, details: { awsCode: error.code } };
}

/** A profile or host that was made moments ago is refused just as a misspelt one is. */
export function mayBeTooNew(error: AwsError): boolean {
  return fieldToBlame(error) === 'spec.iamInstanceProfile' || error.code === 'InvalidHostID.NotFound';
}

const FIELD_BY_CODE: [RegExp, string][] = [
  [/^InvalidAMIID/, 'spec.ami.id'],
  [/^InvalidSubnet/, 'spec.subnet'],
  [/^Invalid(Group|SecurityGroup)/, 'spec.additionalSecurityGroups'],
  [/^InvalidKeyPair/, 'spec.sshKeyName'],
  [/^InvalidNetworkInterface/, 'spec.networkInterfaces'],
  [/^InvalidBlockDeviceMapping/, 'spec.rootVolume'],
  [/^InvalidPlacementGroup/, 'spec.placementGroupName'],
  [/^InvalidHost/, 'spec.hostID'],
  [/^InvalidCapacityReservation/, 'spec.capacityReservationId'],
  [/^InvalidInstanceType/, 'spec.instanceType'],
];

export function fieldToBlame({ code, awsMessage }: AwsError): string {
  // EC2 has no code for a bad profile: it says InvalidParameterValue.
  if (/IAM Instance Profile|iamInstanceProfile|no associated IAM Roles/i.test(awsMessage))
    return 'spec.iamInstanceProfile';
  return FIELD_BY_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? 'spec';
}
