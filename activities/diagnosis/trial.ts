import {
  paginateDescribeInstances,
  RunInstancesCommand,
  type RunInstancesRequest,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { userDataFormatOf } from '../../contract/bootstrap.js';
import type { MachineRequest } from '../../contract/schemas/requests.js';
import type { Check, CleanupEntry } from '../../contract/schemas/results.js';
import type { InstanceView } from '../../model/instance.js';
import type { Candidate } from '../../model/launch.js';
import { collect } from '../aws/batches.js';
import { AwsError, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { removeInBulk } from '../cleanup/remove.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { instancesOfMachine } from '../ec2/instances.js';
import { parametersFor } from '../ec2/prepare-launch.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { currentWorkflow, keepTrying, NotYet } from '../runtime/waiting.js';
import { Checklist, failed, type Inspection, ok, skipped, warning } from './checklist.js';
import { checkInstancePermissions } from './permission-checks.js';
import type { PlannedLaunch } from './planned-launches.js';

interface TrialResult {
  checks: Check[];
  /** Duplicate instances, which EC2 made because it ignored the client token of a repeated launch. */
  twins: string[];
  /** The machine's own launch, to send again. */
  launch?: RunInstancesRequest;
}

const UNKNOWN_ID = 'i-0123456789abcdef0';
const REPORT = 'Millwright relies on this: do not use it with this endpoint, and please send us this report.';

/**
 * Builds a request for a trial machine that cannot harm the cluster: it gets none of the cluster's data, joins no
 * balancer, and takes no existing interface, Elastic IP or new host.
 */
export function trialOf(
  name: string,
  { cluster, entry, spec }: PlannedLaunch,
  { imageId, subnetId }: Candidate,
): MachineRequest {
  const { networkInterfaces, elasticIpPool, dynamicHostAllocation, ignition, cloudInit, ...kept } = spec;
  const isIgnition = userDataFormatOf(entry.bootstrap?.format, entry.spec) === 'ignition';
  return {
    cluster,
    name,
    role: 'node',
    spec: {
      ...kept,
      ...(dynamicHostAllocation && { tenancy: undefined, hostAffinity: undefined }),
      ami: { id: imageId },
      subnet: { id: subnetId },
    },
    bootstrap: { format: 'raw', insecureText: isIgnition ? '{"ignition":{"version":"3.0.0"}}' : '#cloud-config\n{}\n' },
    timeouts: { capacity: '0s', ready: '5m' },
  };
}

/** Tests the engine's assumptions about EC2 on the running trial instance. It sends the launch again. */
export async function testRunningInstance(engine: Engine, trial: MachineRequest, id: string): Promise<TrialResult> {
  const list = new Checklist(engine);
  const twins: string[] = [];
  const found = await list.run('tag-search', '', async () => {
    const aws = await engine.aws.open(trial.cluster);
    const deadline = Date.now() + engine.settings.lagWindowMs;
    const instance = await keepTrying(engine, { deadline, maxErrors: 3 }, async () => {
      const tagged = (await instancesOfMachine(aws, trial.cluster.name, trial.name)).find((one) => one.id === id);
      if (tagged) return tagged;
      throw new NotYet(`a search by tags does not find ${id} within MILLWRIGHT_LAG_WINDOW. Raise that setting.`);
    });
    if (instance.copyOf)
      return failed(`EC2 does not show the client token of ${id}, which tells it from a copy. ${REPORT}`);
    const seconds = Math.max(0, Math.round((Date.now() - instance.launchedAt) / 1000));
    const launch = await launchOf(aws, trial, instance);
    return ok(`a search by tags found the instance, ${seconds} s after its launch`, { aws, instance, launch });
  });
  if (!found) {
    list.skip('client-token', 'the instance was not found');
    return { checks: await list.results(), twins };
  }

  const { aws, instance, launch } = found;
  const inspection = { list, aws };
  const isHonoured = await list.run('client-token', '', async () => {
    const answer = await launchAgain(aws, launch, id, twins);
    if (answer === 'same') return ok('a launch that was sent again gave the same instance', true);
    if (answer === 'twin') return failed(`a launch that was sent again made a second instance. ${REPORT}`);
    return failed(`a launch that was sent again was refused: ${answer.message}. Please send us this report.`);
  });
  await Promise.all([
    list.run('token-with-other-parameters', '', async () => {
      if (!isHonoured) return skipped('client-token did not pass');
      const answer = await launchAgain(aws, { ...launch, UserData: btoa('#cloud-config\n{ }\n') }, id, twins);
      if (answer === 'twin') return failed(`with other user data, a used token made a second instance. ${REPORT}`);
      return ok(`with other user data, a used token gave ${answer === 'same' ? 'the same instance' : answer.code}`);
    }),
    testUnknownIds(inspection, id),
    checkInstancePermissions(inspection, trial.cluster, instance),
  ]);
  return { checks: await list.results(), twins, launch: isHonoured ? launch : undefined };
}

/** Rebuilds the instance's launch call. The user data is the trial's fixed text, so the call holds no secret. */
async function launchOf(aws: Aws, trial: MachineRequest, { facts }: InstanceView): Promise<RunInstancesRequest> {
  const { incarnation = '', token = '', manager } = facts ?? {};
  const request = { ...withDefaults(trial, currentWorkflow(), false), incarnation };
  const [candidate] = (await resolveCandidates(aws, request)).candidates as [Candidate];
  const userData = Buffer.from(trial.bootstrap?.insecureText ?? '');
  const parameters = parametersFor(request, { userData, warnings: [] }, { candidate, token }, manager);
  return { ...parameters, UserData: userData.toString('base64') };
}

async function launchAgain(
  aws: Aws,
  launch: RunInstancesRequest,
  original: string,
  twins: string[],
): Promise<'same' | 'twin' | AwsError> {
  try {
    const { Instances = [] } = await aws.clients.ec2.send(new RunInstancesCommand(launch));
    const others = Instances.map(({ InstanceId = '' }) => InstanceId).filter((id) => id !== original);
    twins.push(...others);
    return others.length > 0 ? 'twin' : 'same';
  } catch (error) {
    if (error instanceof AwsError && error.code.startsWith('Idempotent')) return error;
    throw error;
  }
}

async function testUnknownIds({ list, aws }: Inspection, id: string): Promise<void> {
  const { ec2 } = aws.clients;
  await Promise.all([
    list.run('unknown-id-in-filter', '', async () => {
      const Filters = [{ Name: 'instance-id', Values: [id, UNKNOWN_ID] }];
      const found = await collect(paginateDescribeInstances({ client: ec2 }, { Filters }), (page) => page.Reservations);
      return found.length === 1
        ? ok('an unknown id in a filter does not hide a known one')
        : failed(`a filter with a known id and an unknown one matched ${found.length} instances. ${REPORT}`);
    }),
    list.run('unknown-id-in-terminate', '', async () => {
      const command = new TerminateInstancesCommand({ InstanceIds: [UNKNOWN_ID], DryRun: true });
      const answer = await ec2.send(command).catch((error: unknown) => error);
      if (!(answer instanceof AwsError)) return warning('the endpoint ignored DryRun');
      if (answer.isTransient) throw answer;
      return ok(`a dry run of terminating an id that EC2 does not know gives ${answer.code}`);
    }),
  ]);
}

/** Tests the engine's assumptions about EC2 by launching and terminating the ended trial instance again. */
export async function testTerminatedInstance(
  engine: Engine,
  { cluster }: Pick<MachineRequest, 'cluster' | 'name'>,
  id: string,
  launch: RunInstancesRequest | undefined,
): Promise<TrialResult> {
  const list = new Checklist(engine);
  const twins: string[] = [];
  await list.run('token-after-termination', '', async () => {
    if (!launch) return skipped('client-token did not pass');
    const answer = await launchAgain(await engine.aws.open(cluster), launch, id, twins);
    if (answer === 'twin') return failed(`the token of a terminated instance launched another. ${REPORT}`);
    return ok(`the token of a terminated instance gave ${answer === 'same' ? 'that instance' : answer.code}`);
  });
  await list.run('repeated-terminate', '', async () => {
    const { ec2 } = (await engine.aws.open(cluster)).clients;
    try {
      await ec2.send(new TerminateInstancesCommand({ InstanceIds: [id] }));
      return ok('EC2 accepts a terminate for an instance that is terminated');
    } catch (error) {
      if (!isAws(error, 'not-found', 'denied')) throw error;
      return ok(`a terminate for an instance that is terminated gives ${error.code}, which deletes allow for`);
    }
  });
  return { checks: await list.results(), twins };
}

const CLEANUP_MS = 10 * 60_000;

/**
 * Terminates duplicates of the trial instance, which the machine's delete skips because they have the same tags. The
 * search by tags finds any duplicate whose launch reply was lost.
 */
export async function terminateTwins(
  engine: Engine,
  { cluster, name }: Pick<MachineRequest, 'cluster' | 'name'>,
  original: string,
  known: string[],
): Promise<CleanupEntry[]> {
  const search = async (): Promise<InstanceView[]> =>
    instancesOfMachine(await engine.aws.open(cluster), cluster.name, name);
  const tagged = await keepTrying(engine, { deadline: Date.now() + CLEANUP_MS }, search).catch((error: unknown) => {
    if (error instanceof AwsError) return [];
    throw error;
  });
  const ids = new Set([...known, ...tagged.filter(({ id, facts }) => facts && id !== original).map(({ id }) => id)]);
  const twins = [...ids].map((id) => ({ kind: 'instance' as const, id, incarnation: '', launchedAt: Date.now() }));
  return (await removeInBulk(engine, { cluster }, twins, { cleanupMs: CLEANUP_MS })).flat();
}
