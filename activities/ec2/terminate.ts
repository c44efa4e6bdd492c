import { ModifyInstanceAttributeCommand, TerminateInstancesCommand } from '@aws-sdk/client-ec2';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { InstanceResource } from '../../model/resources.js';
import { Batcher } from '../aws/batches.js';
import { AwsError, ignoring, isAws } from '../aws/errors.js';
import { type Aws, perSession } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { CannotRemove, type Remover } from '../runtime/remover.js';
import { isFirstAttempt, NotYet } from '../runtime/waiting.js';
import { describeInstance } from './instances.js';

const BUSY_GAP_MS = 200;

interface Termination {
  wasTerminated: boolean;
  isTerminated: boolean;
}

const terminations = perSession(
  (aws) => new Batcher<string, Termination>((ids) => terminateAll(aws, ids), BUSY_GAP_MS),
);

/** One unknown or protected id fails a whole call, so a refused batch is halved until the culprit stands alone. */
async function terminateAll(aws: Aws, ids: readonly string[], isResent = false): Promise<(Termination | Error)[]> {
  try {
    const command = new TerminateInstancesCommand({ InstanceIds: [...new Set(ids)] });
    const { TerminatingInstances = [] } = await aws.clients.ec2.send(command);
    return ids.map((id) => {
      const change = TerminatingInstances.find(({ InstanceId }) => InstanceId === id);
      return {
        // A refused batch may still have terminated some.
        wasTerminated: !isResent && change?.PreviousState?.Name === 'terminated',
        isTerminated: change?.CurrentState?.Name === 'terminated',
      };
    });
  } catch (error) {
    if (ids.length === 1 || !(error instanceof AwsError) || error.mayPass) return ids.map(() => error as Error);
    const half = Math.ceil(ids.length / 2);
    const halves = [ids.slice(0, half), ids.slice(half)].map((part) => terminateAll(aws, part, true));
    return (await Promise.all(halves)).flat();
  }
}

/** One try for each, which returns the ids that EC2 agreed to. The others' removers meet their errors again. */
export async function beginTerminations(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  ids: string[],
): Promise<string[]> {
  const aws = await engine.aws.open(cluster);
  const results = await Promise.allSettled(ids.map((id) => terminations(aws).load(id)));
  return ids.filter((_, index) => results[index]?.status === 'fulfilled');
}

export const instanceRemover: Remover<InstanceResource> = (
  { aws, settings, force, terminating },
  { id, launchedAt },
) => {
  const mayLag = (): boolean => Date.now() - launchedAt < settings.lagWindowMs;
  let isAccepted = terminating.includes(id);
  let mayBeOurDoing = !isFirstAttempt();

  async function hasEnded(): Promise<boolean> {
    const instance = await describeInstance(aws, id);
    return instance ? instance.state === 'terminated' : !mayLag();
  }

  async function terminate(): Promise<Termination> {
    try {
      return await terminations(aws).load(id);
    } catch (error) {
      mayBeOurDoing ||= isAws(error, 'unknown');
      if (isAws(error, 'OperationNotPermitted')) return liftProtection(error);
      // An instance that EC2 has forgotten has no tags, so a policy that goes by tags denies the call.
      if (isAws(error, 'denied') && (await hasEnded().catch(ignoring('denied')))) {
        return { wasTerminated: true, isTerminated: true };
      }
      if (!isAws(error, 'not-found') || !mayLag()) throw error;
      if ((await describeInstance(aws, id))?.state === 'terminated') throw error;
      throw new NotYet(`EC2 does not show the new instance ${id} yet`);
    }
  }

  async function liftProtection(refusal: AwsError): Promise<never> {
    if (!force)
      throw new CannotRemove(`${refusal.message}. It has termination protection: delete it with force`, refusal);
    const unprotect = { InstanceId: id, DisableApiTermination: { Value: false } };
    await aws.clients.ec2.send(new ModifyInstanceAttributeCommand(unprotect));
    throw new NotYet(`instance ${id} is still protected from termination`, 100);
  }

  return async () => {
    if (!isAccepted) {
      const { wasTerminated, isTerminated } = await terminate();
      if (wasTerminated && !mayBeOurDoing) return 'already-gone';
      if (isTerminated) return 'deleted';
      isAccepted = true;
    }
    const isOver = await hasEnded().catch((error: unknown) => {
      if (!isAws(error, 'denied')) throw error;
      throw new CannotRemove(`it was told to terminate, but that could not be confirmed: ${error.message}`);
    });
    if (isOver) return 'deleted';
    throw new NotYet(`instance ${id} was told to terminate, and has not finished`, aws.pollIntervalMs / 2);
  };
};
