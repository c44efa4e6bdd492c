import { kubeadmOutcomeIn } from '../../bootstrap/kubeadm/outcome.js';
import { failure, toError } from '../../model/failure.js';
import { diedAtLaunch } from '../../model/instance.js';
import type { ClusterRef } from '../../model/ledger.js';
import { isDown, judgeHealth } from '../../planning/health.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { readConsole } from '../ec2/console.js';
import { describeInstance } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { explainWait, NotYet, pause, untilDeadline } from '../runtime/waiting.js';
import { accessTo } from './access.js';

/** Returns whether kubeadm has succeeded, and fails if it has failed. A console that cannot be read says neither. */
async function hasKubeadmSucceeded(aws: Aws, instanceId: string): Promise<boolean> {
  const console = await readConsole(aws, instanceId).catch((error: unknown) => {
    if (!(error instanceof AwsError)) throw error;
  });
  const outcome = console ? kubeadmOutcomeIn(console.toString()) : undefined;
  if (outcome?.succeeded === false)
    throw failure('LaunchFailed', `kubeadm failed on instance ${instanceId}. Its output ends:\n${outcome.output}\n`);
  return outcome !== undefined;
}

/** Runs beside a gate until it is canceled, and fails as soon as kubeadm has failed on one of the instances. */
export async function watchKubeadm(engine: Engine, { cluster }: ClusterRef, ids: string[]): Promise<never> {
  const aws = await engine.aws.open(cluster);
  const waiting = [...ids];
  for (;;) {
    const id = waiting.shift();
    if (id && !(await hasKubeadmSucceeded(aws, id))) waiting.push(id);
    await pause(2 * aws.pollIntervalMs);
  }
}

/** Returns once the first master has started the cluster, by its console or by the API, whichever tells first. */
export async function awaitClusterStart(engine: Engine, ref: ClusterRef, id: string, deadline: number): Promise<void> {
  const aws = await engine.aws.open(ref.cluster);
  const { api } = (await accessTo(engine, ref)).access;
  // This is the last thing that `kubeadm init` makes for others to join by.
  const clusterInfo = { name: 'cluster-info', namespace: 'kube-public' };
  let isJoinable = false;
  let asking: Promise<unknown> | undefined;

  async function look(): Promise<void> {
    // A balancer with no healthy target leaves a call hanging, which must not hold up the console.
    asking ??= api.core.readNamespacedConfigMap(clusterInfo).then(
      () => (isJoinable = true),
      () => (asking = undefined),
    );
    if ((await hasKubeadmSucceeded(aws, id)) || isJoinable) return;
    const instance = await describeInstance(aws, id);
    if (isDown(judgeHealth({ instance }))) throw toError(diedAtLaunch(id, instance));
    await explainWait(engine, 'waiting for kubeadm init');
    throw new NotYet(`its console shows no end of kubeadm init, and ${api.server} does not answer`);
  }
  await untilDeadline(engine, deadline, look, ({ message }) =>
    failure('Timeout', `Instance ${id} did not start the cluster within rollout.healthy: ${message}.`),
  );
}
