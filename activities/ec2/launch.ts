import { RunInstancesCommand, type RunInstancesRequest } from '@aws-sdk/client-ec2';
import type { Refusal, Sent } from '../../contract/internal.js';
import type { MachineRef } from '../../contract/ledger.js';
import type { FrozenLaunch } from '../../contract/resources.js';
import { unseal } from '../../sealing/seal.js';
import { withCallOptions } from '../aws/calls.js';
import { type AwsError, isAws, refusalFor } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { sendOnce } from '../runtime/send-once.js';
import { NotYet } from '../runtime/waiting.js';
import { instancesOfMachine, viewOf } from './instances.js';

export interface Inheritance {
  /** Bounds the search, for a teardown. */
  deadline?: number;
}

/** Returns the instance's id. With `inherited`, it settles a launch that another run may have sent. */
export async function launchInstance(
  engine: Engine,
  { cluster, name }: MachineRef,
  launch: FrozenLaunch,
  inherited?: Inheritance,
): Promise<Sent<string>> {
  const aws = await engine.aws.open(cluster);
  // Settling needs no key: without one, the launch is searched for and not replayed.
  const userData = await unseal(launch.sealedUserData, engine.keys).catch((error: unknown) => {
    if (!inherited) throw error;
  });
  let firstRefusedAt = launch.replacesSince;

  async function send(data: Buffer): Promise<string> {
    const parameters = { ...(JSON.parse(launch.parameters) as RunInstancesRequest), UserData: data.toString('base64') };
    try {
      const { Instances: [instance = {}] = [] } = await aws.clients.ec2.send(new RunInstancesCommand(parameters));
      return viewOf(instance).id;
    } catch (error) {
      if (!isAws(error, 'invalid', 'not-found') || !mayBeTooNew(error)) throw error;
      firstRefusedAt ??= Date.now();
      if (Date.now() - firstRefusedAt >= engine.settings.iamWaitMs) throw error;
      throw new NotYet(`waiting for EC2 to see ${fieldToBlame(error)}, which may be new`);
    }
  }

  return withCallOptions({ urgent: (inherited ?? launch.replacesSince) !== undefined }, () =>
    sendOnce(engine, {
      send: userData ? () => send(userData) : undefined,
      find: async () =>
        (await instancesOfMachine(aws, cluster.name, name)).find(({ facts }) => facts?.token === launch.token)?.id,
      refusal: launchRefusal,
      hasClientToken: true,
      doubtSince: inherited && (launch.doubtSince ?? Date.now()),
      usableUntil: launch.usableUntil,
      deadline: inherited?.deadline,
    }),
  );
}

export function launchRefusal(error: AwsError): Refusal {
  if (!error.code.startsWith('Idempotent')) return refusalFor(error, fieldToBlame(error));
  const message = `EC2 has used this launch's token, but shows no instance for it: ${error.message}. Try again.`;
  return { type: 'LaunchFailed', message, details: { awsCode: error.code } };
}

/** A profile or host that was made moments ago is refused just as a misspelt one is. */
function mayBeTooNew(error: AwsError): boolean {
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

function fieldToBlame({ code, awsMessage }: AwsError): string {
  // EC2 has no code for a bad profile: it says InvalidParameterValue.
  if (/IAM Instance Profile|iamInstanceProfile|no associated IAM Roles/i.test(awsMessage))
    return 'spec.iamInstanceProfile';
  return FIELD_BY_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? 'spec';
}
