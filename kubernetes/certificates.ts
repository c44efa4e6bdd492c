import type { V1Pod } from '@kubernetes/client-node';
import { stringify } from 'yaml';
import { type Adapter, NotYet, persist, refusal } from './adapter.js';
import { type Api, SYSTEM, unlessMissing } from './api.js';
import { type ClusterConfiguration, imageOf, versionOf } from './kubeadm.js';

// The kubeadm-certs Secret behind a certificateKey expires after two hours. Only a master has the files to renew it.

export const UPLOAD = { name: 'millwright-upload-certs', namespace: SYSTEM };
const UPLOAD_COMMAND = 'kubeadm init phase upload-certs --upload-certs --skip-certificate-key-print';
const UPLOAD_SECONDS = 90;
const MOST_TRIES = 3;

/** Where images keep kubeadm, under the host's folders that the pod mounts. */
const HOST_PATH = '/host/usr/bin:/host/usr/local/bin:/host/usr/local/sbin:/host/opt/bin';

/** Runs a master's own kubeadm in a pod. `apiServers` lists the API server's pod on each master that could do it. */
export async function uploadCertificates(
  adapter: Adapter,
  config: ClusterConfiguration,
  certificateKey: string,
  apiServers: () => Promise<V1Pod[]>,
): Promise<void> {
  for (let tries = 0; ; tries++) {
    try {
      const node = await persist(adapter, async () => {
        const candidates = await apiServers();
        const apiServer = candidates[tries % candidates.length];
        if (!apiServer) throw new NotYet('no master is ready to upload the certificates from');
        await startUpload(adapter.api, config, certificateKey, apiServer);
        return apiServer.spec?.nodeName ?? '';
      });
      const problem = await persist(adapter, () => uploadFailure(adapter.api, node));
      if (!problem) return;
      if (tries + 1 === MOST_TRIES) throw refusal(`the certificates could not be uploaded from ${node}: ${problem}`);
    } finally {
      await deleteUpload(adapter.api).catch(() => undefined);
    }
  }
}

async function startUpload(
  api: Api,
  config: ClusterConfiguration,
  certificateKey: string,
  apiServer: V1Pod,
): Promise<void> {
  // The Secret keeps the key out of the pod's spec. Naming the version stops kubeadm from asking the internet for one.
  const documents = [
    { apiVersion: config.apiVersion, kind: 'InitConfiguration', certificateKey },
    { ...config, kubernetesVersion: versionOf(apiServer) },
  ];
  const stringData = {
    'config.yaml': documents.map((document) => stringify(document, { compat: 'yaml-1.1' })).join('---\n'),
  };
  await deleteUpload(api);
  await api.core.createNamespacedSecret({ namespace: SYSTEM, body: { metadata: UPLOAD, stringData } });
  await api.core.createNamespacedPod({ namespace: SYSTEM, body: uploadPod(apiServer, config) });
}

/** The pod uses the API server's image, which the master has already pulled. */
function uploadPod(apiServer: V1Pod, { certificatesDir = '/etc/kubernetes/pki' }: ClusterConfiguration): V1Pod {
  const mounts = [
    { name: 'kubernetes', path: '/etc/kubernetes', mountPath: '/etc/kubernetes' },
    { name: 'certificates', path: certificatesDir, mountPath: certificatesDir },
    { name: 'usr', path: '/usr', mountPath: '/host/usr' },
    { name: 'opt', path: '/opt', mountPath: '/host/opt' },
  ];
  const container = {
    name: 'kubeadm',
    image: imageOf(apiServer),
    command: [...UPLOAD_COMMAND.split(' '), '--config', '/config/config.yaml'],
    env: [{ name: 'PATH', value: HOST_PATH }],
    securityContext: { runAsUser: 0 },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [...mounts, { name: 'config', mountPath: '/config' }].map(({ name, mountPath }) => ({
      name,
      mountPath,
      readOnly: true,
    })),
  };
  return {
    metadata: UPLOAD,
    spec: {
      nodeName: apiServer.spec?.nodeName,
      hostNetwork: true,
      restartPolicy: 'Never',
      activeDeadlineSeconds: UPLOAD_SECONDS,
      automountServiceAccountToken: false,
      tolerations: [{ operator: 'Exists' }],
      containers: [container],
      volumes: [
        ...mounts.map(({ name, path }) => ({ name, hostPath: { path } })),
        { name: 'config', secret: { secretName: UPLOAD.name } },
      ],
    },
  };
}

/** Returns why the upload failed, or `undefined` if it worked. Throws `NotYet` while the pod runs. */
async function uploadFailure({ core }: Api, node: string): Promise<string | undefined> {
  const pod = await core.readNamespacedPod(UPLOAD).catch(unlessMissing);
  if (!pod) return 'its pod was deleted';
  const { phase, message, containerStatuses: [container] = [] } = pod.status ?? {};
  if (phase === 'Succeeded') return undefined;
  if (phase === 'Failed') return container?.state?.terminated?.message?.trim() ?? message ?? 'its pod failed';
  // A kubelet that has died never ends the pod.
  if (Date.now() - (pod.metadata?.creationTimestamp?.getTime() ?? 0) > 2000 * UPLOAD_SECONDS)
    return 'its pod did not run';
  throw new NotYet(`uploading the certificates from ${node}`);
}

async function deleteUpload({ core }: Api): Promise<void> {
  await core.deleteNamespacedSecret(UPLOAD).catch(unlessMissing);
  await core.deleteNamespacedPod({ ...UPLOAD, gracePeriodSeconds: 0 }).catch(unlessMissing);
}
