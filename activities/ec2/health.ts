import { DescribeInstanceStatusCommand, GetConsoleOutputCommand, type InstanceStatus } from '@aws-sdk/client-ec2';
import { DescribeInstanceHealthCommand } from '@aws-sdk/client-elastic-load-balancing';
import { DescribeTargetHealthCommand } from '@aws-sdk/client-elastic-load-balancing-v2';
import { RequestError } from '../../contract/core/failures.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { Diagnosis } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { type Registration, resourceIds } from '../../model/resources.js';
import { seal } from '../../sealing/seal.js';
import { isolatingFailures } from '../aws/batches.js';
import { AwsError, ignoring, isAws } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { targetAddress } from './balancers.js';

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

function checksIn({ SystemStatus, InstanceStatus, AttachedEbsStatus, Events = [] }: InstanceStatus): StatusChecks {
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

const NOT_REGISTERED = { state: 'unused', reason: 'Target.NotRegistered' };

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

/** Only Nitro instances have live output. The others have what EC2 posted at the last change of state. */
export async function readConsole({ clients: { ec2 } }: Aws, InstanceId: string): Promise<Buffer> {
  const live = await ec2
    .send(new GetConsoleOutputCommand({ InstanceId, Latest: true }))
    .catch(ignoring('invalid', 'Unsupported'));
  const { Output = '' } = live?.Output ? live : await ec2.send(new GetConsoleOutputCommand({ InstanceId }));
  return Buffer.from(Output, 'base64');
}

/** Small enough that a hundred failures fit in their group's result. */
const TAIL_BYTES = 4096;

/** The end of an instance's console output, sealed. It is tried only once, since a rollback is waiting. */
export async function consoleTail(
  engine: Engine,
  { cluster }: ClusterRef,
  instanceId: string,
): Promise<string | undefined> {
  try {
    const output = await readConsole(await engine.aws.open(cluster), instanceId);
    return output.length > 0 ? await seal(output.subarray(-TAIL_BYTES), engine.keys) : undefined;
  } catch (error) {
    if (error instanceof AwsError || error instanceof RequestError) return undefined;
    throw error;
  }
}
