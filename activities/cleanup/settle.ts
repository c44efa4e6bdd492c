import type { MachineRef } from '../../model/ledger.js';
import type { FrozenLaunch } from '../../model/resources.js';
import { AwsError } from '../aws/errors.js';
import { launchInstance } from '../ec2/launch.js';
import type { Engine } from '../engine.js';
import { Unsettled } from '../runtime/send-once.js';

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
