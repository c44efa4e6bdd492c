import { ModifyInstanceAttributeCommand, TerminateInstancesCommand } from '@aws-sdk/client-ec2';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { InstanceResource } from '../../model/resources.js';
import { Batcher, isolatingFailures } from '../aws/batches.js';
import { AwsError, isAws } from '../aws/errors.js';
import { type Aws, perSession } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { CannotRemove, type Remover, SlowShutdown } from '../runtime/remover.js';
import { backoffMs, isFirstAttempt, keepTrying, NotYet, type RetryLimit } from '../runtime/waiting.js';
import { describeInstance, hasShown } from './instances.js';

const BUSY_GAP_MS = 200;

interface Termination {
  wasTerminated: boolean;
  isTerminated: boolean;
}

const terminations = perSession(
  (aws) => new Batcher<string, Termination>((ids) => terminateAll(aws, ids), BUSY_GAP_MS),
);

function terminateAll(aws: Aws, ids: readonly string[]): Promise<(Termination | Error)[]> {
  async function terminate(some: readonly string[]): Promise<Termination[]> {
    const command = new TerminateInstancesCommand({ InstanceIds: [...new Set(some)] });
    const { TerminatingInstances = [] } = await aws.clients.ec2.send(command);
    return some.map((id) => {
      const change = TerminatingInstances.find(({ InstanceId }) => InstanceId === id);
      return {
        // A refused call for the whole batch may still have terminated some, so only that first call can say "already gone".
        wasTerminated: some === ids && change?.PreviousState?.Name === 'terminated',
        isTerminated: change?.CurrentState?.Name === 'terminated',
      };
    });
  }
  return isolatingFailures(
    ids,
    terminate,
    (error) => error instanceof AwsError && !error.isTransient && !error.isRefusedKey,
  );
}

/** Tries once to terminate each instance, and returns the ids that EC2 agreed to. The others' deletes meet their errors again. */
export async function beginTerminations(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  ids: string[],
): Promise<string[]> {
  const aws = await engine.aws.open(cluster);
  const results = await Promise.allSettled(ids.map((id) => terminations(aws).load(id)));
  return ids.filter((_, index) => results[index]?.status === 'fulfilled');
}

/** Waits for an instance that EC2 has agreed to terminate, and returns whether it was seen to end within the limit. */
export function awaitTerminated(engine: Engine, aws: Aws, id: string, limit: RetryLimit): Promise<boolean> {
  return keepTrying(engine, limit, async () => {
    if ((await describeInstance(aws, id))?.state === 'terminated') return true;
    throw new NotYet(`instance ${id} has not ended`, aws.pollIntervalMs / 2);
  }).catch((error: unknown) => {
    if (error instanceof NotYet || error instanceof AwsError) return false;
    throw error;
  });
}

export const instanceRemover: Remover<InstanceResource> = ({ aws, settings, force }, { id, launchedAt }) => {
  const mayLag = (): boolean => Date.now() - launchedAt < settings.lagWindowMs;
  let isAccepted = false;
  let mayHaveTerminated = !isFirstAttempt();
  let lifts = 0;
  let shuttingDownSince: number | undefined;

  async function hasEnded(): Promise<boolean> {
    const instance = await describeInstance(aws, id);
    if (instance?.state === 'shutting-down') shuttingDownSince ??= Date.now();
    return instance ? instance.state === 'terminated' : !mayLag();
  }

  async function terminate(isKnown = hasShown(aws, id) || !mayLag()): Promise<Termination> {
    try {
      return await terminations(aws).load(id);
    } catch (error) {
      mayHaveTerminated ||= isAws(error, 'unknown');
      if (isAws(error, 'OperationNotPermitted')) return liftProtection(error);
      if (isAws(error, 'denied') && !error.isRefusedKey) return explainDenial(error, isKnown);
      if (!isAws(error, 'not-found') || !mayLag()) throw error;
      if ((await describeInstance(aws, id))?.state === 'terminated') throw error;
      throw new NotYet(`EC2 does not show the new instance ${id} yet`);
    }
  }

  /** A policy that goes by tags also denies the call for an instance that EC2 has forgotten, or does not show yet. */
  async function explainDenial(denial: AwsError, wasKnown: boolean): Promise<Termination> {
    const instance = await describeInstance(aws, id).catch((error: unknown) => {
      throw isAws(error, 'denied') ? denial : error;
    });
    if (instance ? instance.state === 'terminated' : !mayLag()) return { wasTerminated: true, isTerminated: true };
    if (wasKnown) throw denial;
    if (!instance) throw new NotYet(`EC2 does not show the new instance ${id} yet, and answers ${denial.message}`);
    return terminate(true);
  }

  async function liftProtection(refusal: AwsError): Promise<never> {
    // EC2 has one code for both kinds of protection.
    if (/disableApiStop/i.test(refusal.awsMessage)) {
      const command = `aws ec2 modify-instance-attribute --region ${aws.region} --instance-id ${id} --no-disable-api-stop`;
      throw new CannotRemove(
        `${refusal.message}. It has stop protection, which force does not lift: run \`${command}\`, then delete it again`,
        refusal,
      );
    }
    if (!force)
      throw new CannotRemove(`${refusal.message}. It has termination protection: delete it with force`, refusal);
    const unprotect = { InstanceId: id, DisableApiTermination: { Value: false } };
    await aws.clients.ec2.send(new ModifyInstanceAttributeCommand(unprotect));
    throw new NotYet(`instance ${id} is still protected from termination`, backoffMs(lifts++));
  }

  return async () => {
    if (!isAccepted) {
      const { wasTerminated, isTerminated } = await terminate();
      if (wasTerminated && !mayHaveTerminated) return 'already-gone';
      if (isTerminated) return 'deleted';
      isAccepted = true;
    }
    const isOver = await hasEnded().catch((error: unknown) => {
      if (!isAws(error, 'denied')) throw error;
      throw new CannotRemove(`it was told to terminate, but that could not be confirmed: ${error.message}`);
    });
    if (isOver) return 'deleted';
    const isSlow = Date.now() - (shuttingDownSince ?? Infinity) >= settings.lagWindowMs;
    throw new (isSlow ? SlowShutdown : NotYet)(
      `instance ${id} was told to terminate, and has not finished`,
      aws.pollIntervalMs / 2,
    );
  };
};
