import { stringify } from 'yaml';
import { mintAdministrator } from '../../bootstrap/kubeadm/keys.js';
import { milliseconds } from '../../contract/core/duration.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { seal } from '../../sealing/seal.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { requireKeys } from './held.js';

/** Mints an administrator's kubeconfig for the calling workflow's request, and seals it. */
export async function mintKubeconfig(engine: Engine, ref: ClusterRef): Promise<ResultOf<'getKubeconfig'>> {
  const { ttl = '8h', by = 'admin' } = (await recordedInput(engine, currentWorkflow())) as RequestOf<'getKubeconfig'>;
  const { keys, endpoint } = await readPromptly(engine, ref, requireKeys);
  // The API server's audit log shows this name.
  const { certificate, key } = await mintAdministrator(keys.ca, `millwright:${by}`.slice(0, 64), milliseconds(ttl));

  const base64 = (pem: string): string => Buffer.from(pem).toString('base64');
  const [cluster, user] = [ref.cluster.name, `${ref.cluster.name}-admin`];
  const context = `${user}@${cluster}`;
  const server = `https://${endpoint}`;
  const kubeconfig = stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': context,
      contexts: [{ name: context, context: { cluster, user } }],
      clusters: [{ name: cluster, cluster: { server, 'certificate-authority-data': base64(keys.ca.certificate) } }],
      users: [{ name: user, user: { 'client-certificate-data': base64(certificate), 'client-key-data': base64(key) } }],
    },
    { compat: 'yaml-1.1', lineWidth: 0 },
  );
  return { kubeconfig: await seal(Buffer.from(kubeconfig), engine.keys) };
}
