import { paginateDescribeInstanceStatus } from '@aws-sdk/client-ec2';
import { failure, toError } from '../../model/failure.js';
import { describeState, diedAtLaunch, type InstanceView } from '../../model/instance.js';
import type { Gate } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { balancerName, type Registration } from '../../model/resources.js';
import type { Health } from '../../planning/removal-preflight.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { explainWait, NotYet, untilDeadline } from '../runtime/waiting.js';
import { type StatusChecks, statusChecksOf, type TargetHealth, targetHealthOf } from './health.js';
import { describeInstance } from './instances.js';

/** The check that has not passed, and its status. Only Nitro instances have one for EBS. */
function openCheck(checks: StatusChecks | undefined): [name: string, status: string] | undefined {
  const { system = 'initializing', instance = 'initializing', ebs = 'not-applicable' } = checks?.statusChecks ?? {};
  const statuses = Object.entries({ instance, system, ...(ebs !== 'not-applicable' && { ebs }) });
  return statuses.find(([, status]) => status !== 'ok');
}

/** Returns once the successors run, pass their status checks and are healthy in each balancer that they have joined. */
export async function waitUntilHealthy(
  engine: Engine,
  { cluster }: ClusterRef,
  { ids, registrations, deadline }: Gate,
): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const subject = ids.length === 1 ? 'successor' : 'a successor';

  async function obstacle(): Promise<string | undefined> {
    const instances = await Promise.all(ids.map((id) => describeInstance(aws, id)));
    const dead = instances.find((instance) => instance && !['pending', 'running'].includes(instance.state));
    if (dead) throw toError(diedAtLaunch(dead.id, dead));
    if (instances.some((instance) => instance?.state !== 'running')) return `${subject} is not running yet`;

    const checks = await statusChecksOf(aws, ids);
    const [check, state] = ids.map((id) => openCheck(checks.get(id))).find(Boolean) ?? [];
    if (check) return `${subject}'s ${check} status check is ${state ?? ''}`;

    const failing = (await targetHealthOf(aws, registrations)).find((target) => !isPassing(target));
    return failing && `${subject} is ${describeTarget(failing)}`;
  }

  async function check(): Promise<void> {
    const reason = await obstacle();
    if (!reason) return;
    await explainWait(engine, reason);
    // Each check of a large wave takes many calls, so it is checked less often.
    throw new NotYet(reason, aws.pollIntervalMs * Math.ceil(ids.length / 100));
  }
  await untilDeadline(engine, deadline, check, ({ message }) =>
    failure('Timeout', `The gate was not passed within rollout.healthy: ${message}.`),
  );
}

/** Runs the gate's checks once, on instances that should already be healthy. */
export async function healthOf(
  aws: Aws,
  subjects: { name: string; instanceId: string; isGone?: boolean }[],
  registrations: Registration[],
): Promise<(Health & { isWorking: boolean })[]> {
  const ids = subjects.map(({ instanceId }) => instanceId);
  const [instances, checks, targets] = await Promise.all([
    Promise.all(ids.map((id) => (id ? describeInstance(aws, id) : Promise.resolve(undefined)))),
    statusChecksOf(aws, ids.filter(Boolean)),
    targetHealthOf(aws, registrations),
  ]);
  return subjects.map(({ name, instanceId, isGone = false }, index) => {
    const instance = instances[index];
    if (instance?.state !== 'running') {
      const isDown = instance ? instance.state !== 'pending' : isGone;
      return { name, problem: isDown ? describeState(instance) : 'not running yet', isDown, isWorking: !isDown };
    }
    const own = targets.filter((_, at) => registrations[at]?.instanceId === instanceId);
    const [, check] = openCheck(checks.get(instanceId)) ?? [];
    const target = own.find((one) => !isPassing(one));
    return {
      name,
      problem: check ? `${check} in a status check` : target && describeTarget(target),
      // Only a failed check counts. An instance that a balancer has dropped, or cannot check, may still be working.
      isWorking: !whyUnhealthy(
        instance,
        checks.get(instanceId),
        own.filter(({ state }) => state === 'unhealthy'),
      ),
    };
  });
}

function isPassing({ state, reason }: TargetHealth): boolean {
  return state === 'healthy' || reason === 'Target.HealthCheckDisabled';
}

function describeTarget({ id, state, reason }: TargetHealth): string {
  return `${state} in ${balancerName(id)}${reason ? `: ${reason}` : ''}`;
}

/** Why a machine that has passed its gate is unhealthy, if it is. Checks that are still initializing do not count. */
export function whyUnhealthy(
  instance: InstanceView | undefined,
  checks: StatusChecks | undefined,
  targets: TargetHealth[],
): string | undefined {
  if (instance && instance.state !== 'running') return describeState(instance);
  if (Object.values(checks?.statusChecks ?? {}).includes('impaired')) return 'impaired';
  const failing = targets.find((target) => !isPassing(target) && target.state !== 'initial');
  return failing && describeTarget(failing);
}

/** The impaired instances of the whole account, since EC2 cannot search status checks by tag. */
export async function impairedInstances({ clients }: Aws): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const Name of ['instance-status.status', 'system-status.status', 'attached-ebs-status.status']) {
    const pages = paginateDescribeInstanceStatus(
      { client: clients.ec2, pageSize: 1000 },
      { Filters: [{ Name, Values: ['impaired'] }] },
    );
    for await (const { InstanceStatuses = [] } of pages)
      for (const { InstanceId = '' } of InstanceStatuses) ids.add(InstanceId);
  }
  return ids;
}
