import { setTimeout as sleep } from 'node:timers/promises';
import type { V1ResourceAttributes } from '@kubernetes/client-node';
import { MillwrightError } from '../client/errors.js';
import { namesOf } from '../contract/core/lists.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Api, describeError, hasCode, SYSTEM } from './api.js';
import { lostQuorum } from './etcd-rules.js';
import { readKubeadmConfig } from './kubeadm.js';
import { hostOf, isMaster } from './nodes.js';

/** Long enough for a control plane in mid-roll, and short enough for someone who has named the wrong file. */
const PATIENCE_MS = 15_000;

const IN_ANY_CLUSTER: V1ResourceAttributes[] = [
  { verb: 'patch', resource: 'nodes' },
  { verb: 'delete', resource: 'nodes' },
  { verb: 'list', resource: 'pods' },
  { verb: 'create', resource: 'pods', subresource: 'eviction' },
];

const WITH_KUBEADM: V1ResourceAttributes[] = [
  { verb: 'create', resource: 'secrets', namespace: SYSTEM },
  { verb: 'get', resource: 'pods', subresource: 'exec', namespace: SYSTEM },
  { verb: 'update', resource: 'configmaps', name: 'kubeadm-config', namespace: SYSTEM },
];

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
  const { items: nodes } = await api.core.listNode();
  const running = machines.filter(({ state }) => state === 'running');
  const expected = running.some(isMaster) ? running.filter(isMaster) : running;
  if (expected.length > 0 && !expected.some((machine) => hostOf(machine, nodes).node)) {
    const names = namesOf(expected, 3);
    throw kubeconfigError(kubeconfig, `is for another cluster: ${api.server} has no Node for ${names}`);
  }

  const kubeadm = await readKubeadmConfig(api);
  for (const resourceAttributes of [...IN_ANY_CLUSTER, ...(kubeadm ? WITH_KUBEADM : [])]) {
    const { status } = await api.authorization.createSelfSubjectAccessReview({
      body: { spec: { resourceAttributes } },
    });
    const { verb = '', resource, subresource } = resourceAttributes;
    if (!status?.allowed) throw new Error(`it may not ${verb} ${[resource, subresource].filter(Boolean).join('/')}`);
  }
  return COVERAGE[kubeadm ? (kubeadm.etcd?.external ? 'elsewhere' : 'stacked') : 'other'];
}
