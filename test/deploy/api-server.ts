import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startProcess } from '../../testing/servers/process.js';
import { installPrograms, KUBECTL, NEW_VERSION, PROGRAMS } from '../kubernetes/programs.js';

const NOBODY = 65534;

const SERVERS = `ip link set lo up
  ${PROGRAMS}/debian/usr/bin/etcd --unsafe-no-fsync --log-level=error &
  exec ${PROGRAMS}/${NEW_VERSION}/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --token-auth-file=tokens \
    --advertise-address=192.0.2.1 --service-cluster-ip-range=10.96.0.0/24 --endpoint-reconciler-type=none \
    --service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key`;

/** A bare etcd and API server, with only loopback and no rights on this machine. No controller runs, so no pod starts. */
export async function startApiServer() {
  installPrograms();
  const folder = mkdtempSync(join(tmpdir(), 'millwright-api-'));
  chownSync(folder, NOBODY, NOBODY);
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const kubeconfig = {
    clusters: [{ name: 'test', cluster: { server: 'https://127.0.0.1:6443', 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };
  writeFileSync(join(folder, 'key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  writeFileSync(join(folder, 'tokens'), `${token},test,test,system:masters`);
  writeFileSync(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig), { mode: 0o600 });

  const asNobody = [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
  const apart = ['unshare', '--map-root-user', '--net', '--pid', '--kill-child'];
  const options = { cwd: folder, env: { PATH: '/usr/sbin:/usr/bin' } };
  const servers = startProcess('setpriv', [...asNobody, ...apart, 'sh', '-ec', SERVERS], options);
  await servers.waitUntil(() => servers.output().includes('Serving securely'));

  /** Runs a client in the servers' network. */
  async function run(program: string, ...args: string[]) {
    const env = { ...options.env, HOME: folder, KUBECONFIG: join(folder, 'kubeconfig') };
    const client = startProcess('nsenter', [`--target=${servers.pid}`, '--net', program, ...args], { env });
    return { code: (await client.exited).code, output: client.output() };
  }
  await servers.waitUntil(async () => (await run(KUBECTL, 'get', '--raw=/readyz')).code === 0);

  return {
    run,
    async stop() {
      await servers.kill();
      rmSync(folder, { recursive: true, maxRetries: 5 });
    },
  };
}
