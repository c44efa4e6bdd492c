import { DescribeInstanceStatusCommand, type InstanceStatus } from '@aws-sdk/client-ec2';
import { DescribeInstanceHealthCommand } from '@aws-sdk/client-elastic-load-balancing';
import { DescribeTargetHealthCommand } from '@aws-sdk/client-elastic-load-balancing-v2';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { Diagnosis } from '../../contract/schemas/results.js';
import type { InstanceView } from '../../model/instance.js';
import { type Registration, resourceIds } from '../../model/resources.js';
import { judgeHealth, type NamedHealth, type Signs } from '../../planning/health.js';
import { isolatingFailures } from '../aws/batches.js';
import { ignoring, isAws } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import { targetAddress } from './balancers.js';
import { describeInstance } from './instances.js';

interface Subject extends Signs {
  name: string;
  /** Empty if the machine has no instance. */
  instanceId: string;
  /** Given if the caller has just read it. */
  instance?: InstanceView;
}

export type Examined = Subject & NamedHealth;

/** Reads what AWS shows of each instance, and judges its health. Only one that runs has checks worth reading. */
export async function readHealth(aws: Aws, subjects: Subject[], registrations: Registration[]): Promise<Examined[]> {
  const shown = await Promise.all(
    subjects.map(async (subject) =>
      subject.instance || !subject.instanceId
        ? subject
        : { ...subject, instance: await describeInstance(aws, subject.instanceId) },
    ),
  );
  const running = new Set(shown.filter(({ instance }) => instance?.state === 'running').map((one) => one.instanceId));
  const ofRunning = registrations.filter(({ instanceId }) => running.has(instanceId));
  const [checks, targets] = await Promise.all([statusChecksOf(aws, [...running]), targetHealthOf(aws, ofRunning)]);
  return shown.map((subject) => {
    const { instanceId: id } = subject;
    const statusChecks = running.has(id) ? (checks.get(id)?.statusChecks ?? {}) : undefined;
    const own = targets.filter((_, index) => ofRunning[index]?.instanceId === id);
    return { ...subject, ...judgeHealth({ ...subject, statusChecks, targets: own }) };
  });
}

export type StatusChecks = Pick<Diagnosis, 'statusChecks' | 'events'>;

/** EC2 takes this many ids in a call. */
const IDS_IN_A_CALL = 100;

/** The status checks of the instances that EC2 shows, by id. One that it does not know hides no other's. */
export async function statusChecksOf(aws: Aws, ids: string[]): Promise<Map<string, StatusChecks>> {
  async function read(some: readonly string[]): Promise<InstanceStatus[]> {
    const command = new DescribeInstanceStatusCommand({ InstanceIds: [...some], IncludeAllInstances: true });
    return (await aws.clients.ec2.send(command)).InstanceStatuses ?? [];
  }
  const replies = await Promise.all(
    inGroupsOf(IDS_IN_A_CALL, ids).map((some) => isolatingFailures(some, read, (error) => isAws(error, 'not-found'))),
  );
  const checks = new Map<string, StatusChecks>();
  for (const reply of replies.flat()) {
    if (!(reply instanceof Error)) checks.set(reply.InstanceId ?? '', checksIn(reply));
    else if (!isAws(reply, 'not-found')) throw reply;
  }
  return checks;
}

export function checksIn({
  SystemStatus,
  InstanceStatus,
  AttachedEbsStatus,
  Events = [],
}: InstanceStatus): StatusChecks {
  return {
    statusChecks: { system: SystemStatus?.Status, instance: InstanceStatus?.Status, ebs: AttachedEbsStatus?.Status },
    // Past events stay listed, and only their description says so.
    events: Events.filter(({ Description = '' }) => !/^\[(Completed|Canceled)\]/.test(Description)).map(
      ({ Code = '', Description = '', NotBefore }) => ({
        code: Code,
        description: Description,
        notBefore: NotBefore?.toISOString(),
      }),
    ),
  };
}

export type TargetHealth = Diagnosis['targets'][number];

const NOT_REGISTERED = { state: 'unused', reason: 'Target.NotRegistered' } as const;

export function hasLeft({ state, reason }: TargetHealth): boolean {
  return reason === NOT_REGISTERED.reason || state.endsWith('draining');
}

/** The health of each registration, in their order. It makes one call for each balancer, however many targets that has. */
export async function targetHealthOf(aws: Aws, registrations: Registration[]): Promise<TargetHealth[]> {
  const listings = new Map<string, Promise<Target[]>>();
  return Promise.all(
    registrations.map(async (registration) => {
      const [id = ''] = resourceIds(registration);
      if (!listings.has(id)) listings.set(id, targetsIn(aws, registration));
      const targets = (await listings.get(id)) ?? [];
      const isTarget = registration.kind === 'target';
      const listsAddresses = isTarget && targets.some((target) => !target.id.startsWith('i-'));
      const ids = [registration.instanceId, listsAddresses && (await targetAddress(aws, registration))];
      const port = isTarget ? registration.port : undefined;
      const { state, reason } =
        targets.find((target) => ids.includes(target.id) && target.port === (port ?? target.port)) ?? NOT_REGISTERED;
      return { id, state, reason };
    }),
  );
}

interface Target extends TargetHealth {
  port?: number;
}

async function targetsIn({ clients }: Aws, registration: Registration): Promise<Target[]> {
  if (registration.kind === 'target') {
    const command = new DescribeTargetHealthCommand({ TargetGroupArn: registration.arn });
    const reply = await clients.elbv2.send(command).catch(ignoring('not-found'));
    return (reply?.TargetHealthDescriptions ?? []).map(({ Target, TargetHealth }) => ({
      id: Target?.Id ?? '',
      port: Target?.Port,
      state: TargetHealth?.State ?? 'unavailable',
      reason: TargetHealth?.Reason,
    }));
  }
  const command = new DescribeInstanceHealthCommand({ LoadBalancerName: registration.balancer });
  const reply = await clients.elb.send(command).catch(ignoring('not-found'));
  return (reply?.InstanceStates ?? []).map(({ InstanceId: id = '', State, Description = '' }) => {
    if (State === 'InService') return { id, state: 'healthy' };
    // Only the description tells a registration from a failure.
    const isInitial = State === 'Unknown' || Description.includes('registration is still in progress');
    return { id, state: isInitial ? 'initial' : 'unhealthy', reason: Description };
  });
}
