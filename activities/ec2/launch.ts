import { RunInstancesCommand, type RunInstancesRequest } from '@aws-sdk/client-ec2';
import type { MachineRef } from '../../model/ledger.js';
import type { Sent } from '../../model/messages.js';
import type { FrozenLaunch } from '../../model/resources.js';
import { unseal } from '../../sealing/seal.js';
import { withCallOptions } from '../aws/calls.js';
import { isAws } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { sendOnce } from '../runtime/send-once.js';
import { NotYet } from '../runtime/waiting.js';
import { instancesOfMachine, viewOf } from './instances.js';
import { fieldToBlame, launchFailure, mayBeTooNew } from './launch-failures.js';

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
      refusal: launchFailure,
      hasClientToken: true,
      doubtSince: inherited && (launch.doubtSince ?? Date.now()),
      usableUntil: launch.usableUntil,
      deadline: inherited?.deadline,
    }),
  );
}
