import { RunInstancesCommand, type RunInstancesRequest } from '@aws-sdk/client-ec2';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { STALE_LAUNCH } from '../../model/launch.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Sent } from '../../model/messages.js';
import type { FrozenLaunch } from '../../model/resources.js';
import { unseal } from '../../sealing/seal.js';
import { withCallOptions } from '../aws/calls.js';
import { AwsError, isAws } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { type CostlyCall, sendOnce, Unsettled } from '../runtime/send-once.js';
import { explainWait, NotYet, pause } from '../runtime/waiting.js';
import { instancesOfMachine } from './instances.js';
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
  const find = async (): Promise<string[] | undefined> => {
    const found = (await instancesOfMachine(aws, cluster.name, name)).find(
      ({ facts }) => facts?.token === launch.token,
    );
    return found && [found.id];
  };
  const sent = await sendLaunch(engine, cluster, launch, { find, inherited });
  if (sent.outcome === 'not-sent' && launch.replacesSince && !inherited) await slowDown(engine, launch.replacesSince);
  return sent.outcome === 'made' ? { ...sent, value: sent.value[0] ?? '' } : sent;
}

const LONGEST_PAUSE_MS = 2 * 60_000;

/** Pauses before a stale launch is signed again, since each new signature adds events to the workflow's history. */
async function slowDown(engine: Engine, staleSince: number): Promise<void> {
  await explainWait(engine, STALE_LAUNCH);
  // A cancel ends the pause, and must not hide that nothing was sent.
  await pause(Math.min(LONGEST_PAUSE_MS, (Date.now() - staleSince) / 2)).catch(() => undefined);
}

/** Returns the ids of the instances that the call made, which `find` looks for by their token. */
export async function sendLaunch(
  engine: Engine,
  cluster: Cluster,
  launch: FrozenLaunch,
  { inherited, ...terms }: Pick<CostlyCall<string[]>, 'find' | 'isNew' | 'mostDoubts'> & { inherited?: Inheritance },
): Promise<Sent<string[]>> {
  const aws = await engine.aws.open(cluster);
  // Settling needs no key: without one, the launch is searched for and not replayed.
  const userData = await unseal(launch.sealedUserData, engine.keys).catch((error: unknown) => {
    if (!inherited) throw error;
  });
  let firstRefusedAt = launch.replacesSince;

  async function send(data: Buffer): Promise<string[]> {
    const parameters = { ...(JSON.parse(launch.parameters) as RunInstancesRequest), UserData: data.toString('base64') };
    try {
      const { Instances = [] } = await aws.clients.ec2.send(new RunInstancesCommand(parameters));
      return Instances.map(({ InstanceId = '' }) => InstanceId);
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
      ...terms,
      refusal: (error) => launchFailure(error, cluster),
      hasClientToken: true,
      doubtSince: inherited && (launch.doubtSince ?? Date.now()),
      usableUntil: launch.usableUntil,
      deadline: inherited?.deadline,
    }),
  );
}

export interface Settlement {
  instanceId?: string;
  /** Why it is still not known whether the launch made an instance. */
  doubt?: string;
  doubtSince?: number;
}

/** Finds out, for a teardown, whether a launch that may have been sent made an instance. */
export async function settleLaunch(
  engine: Engine,
  machine: MachineRef,
  launch: FrozenLaunch,
  cleanupMs: number,
): Promise<Settlement> {
  try {
    // An instance that a replay makes is terminated at once, so its user data need not work.
    const replayable = { ...launch, usableUntil: undefined };
    const sent = await launchInstance(engine, machine, replayable, { deadline: Date.now() + cleanupMs });
    return sent.outcome === 'made' ? { instanceId: sent.value } : {};
  } catch (error) {
    if (!(error instanceof AwsError || error instanceof Unsettled)) throw error;
    engine.telemetry.leftBehind('launch');
    return {
      doubt: `a launch was sent and its reply lost, so an instance may yet appear (${error.message})`,
      doubtSince: error instanceof Unsettled ? error.doubtSince : undefined,
    };
  }
}
