import { setTimeout as sleep } from 'node:timers/promises';
import type { V1ResourceAttributes } from '@kubernetes/client-node';
import { MillwrightError } from '../client/errors.js';
import { namesOf } from '../contract/core/lists.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Api, describeError, hasCode } from './api.js';
import { lostQuorum } from './etcd-rules.js';
import { readKubeadmConfig } from './kubeadm.js';
import { hostOf, isMaster } from './nodes.js';
import { describeRight, IN_ANY_CLUSTER, WITH_KUBEADM, WITH_STACKED_ETCD } from './rights.js';

/** Long enough for a control plane in mid-roll, and short enough for someone who has named the wrong file. */
const PATIENCE_MS = 15_000;

const COVERAGE = {
  stacked: 'join tokens, certificates, versions, etcd members, drains and Nodes',
  elsewhere: 'join tokens, certificates, versions, drains and Nodes. etcd is external, and is left alone',
  other: 'drains and Nodes. kubeadm did not make this cluster, so bootstrap data and etcd are left alone',
};

/** Throws unless the API answers, is this cluster's, and allows the hooks' calls. Returns what the hooks cover. */
export async function checkAccess(api: Api, kubeconfig: string, machines: Machine[]): Promise<string> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await checkOnce(api, kubeconfig, machines);
    } catch (error) {
      if (error instanceof MillwrightError) throw error;
      if (Date.now() < deadline) {
        await sleep(1000);
        continue;
      }
      const lost = !hasCode(error, 401, 403) && lostQuorum(machines);
      if (lost) throw new MillwrightError('Conflict', `Nothing was changed: ${lost}.`);
      throw kubeconfigError(kubeconfig, `does not get through to ${api.server}: ${describeError(error)}`);
    }
  }
}

export function kubeconfigError(kubeconfig: string, problem: string): MillwrightError {
  return new MillwrightError('InvalidRequest', `The kubeconfig ${kubeconfig} ${problem}. Nothing was changed.`);
}

async function checkOnce(api: Api, kubeconfig: string, machines: Machine[]): Promise<string> {
  const nodes = await api.listNodes();
  const running = machines.filter(({ state }) => state === 'running');
  const expected = running.some(isMaster) ? running.filter(isMaster) : running;
  if (expected.length > 0 && !expected.some((machine) => hostOf(machine, nodes).node)) {
    const names = namesOf(expected, 3);
    throw kubeconfigError(kubeconfig, `is for another cluster: ${api.server} has no Node for ${names}`);
  }

  const kubeadm = await readKubeadmConfig(api);
  const kind = kubeadm ? (kubeadm.etcd?.external ? 'elsewhere' : 'stacked') : 'other';
  const needed = [IN_ANY_CLUSTER, kubeadm ? WITH_KUBEADM : [], kind === 'stacked' ? WITH_STACKED_ETCD : []].flat();
  const allowed = await Promise.all(needed.map((right) => isAllowed(api, right)));
  const lacking = needed.filter((_, index) => !allowed[index]);
  if (lacking.length > 0) throw new Error(`it may not ${lacking.map(describeRight).join(', or ')}`);
  return COVERAGE[kind];
}

async function isAllowed({ authorization }: Api, resourceAttributes: V1ResourceAttributes): Promise<boolean> {
  const { status } = await authorization.createSelfSubjectAccessReview({ body: { spec: { resourceAttributes } } });
  return status?.allowed === true;
}
