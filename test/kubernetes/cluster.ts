import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, expect, inject, vi } from 'vitest';
import { parse } from 'yaml';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { EXAMPLES, startProgram } from '../support/command.js';
import { startRig } from '../support/rig.js';
import { CLI } from '../support/worker.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';
import { ENDPOINT, runBalancer } from './balancer.js';
import { type Host, IMAGES, runHosts } from './hosts.js';
import { ETCD_TAG, ETCDCTL, KUBECTL, NEW_VERSION } from './programs.js';

export interface Shape {
  masters: number;
  nodes: number;
  /** The masters' join data holds the certificates, and no `certificateKey`. */
  certificateFiles?: boolean;
  /** The kubelets are given none, so Nodes are found by their addresses. */
  withoutProviderIds?: boolean;
  /** The balancer lingers as long as AWS's, and the worker pauses as it does by default. Otherwise both are short. */
  hasSlowBalancer?: boolean;
}

/** `KUBERNETES_RELEASE=0.3.0` runs the tests on that release, whose faults show that they can find such. */
const RELEASE = process.env.KUBERNETES_RELEASE;

export type Cluster = Awaited<ReturnType<typeof openCluster>>;

const output = async (command: string, args: string[], env?: NodeJS.ProcessEnv) =>
  (await promisify(execFile)(command, args, { env, maxBuffer: Infinity })).stdout;

/** One real cluster for a test file, made as docs/kubernetes.md says. Each test finds it as on its 200th day. */
export function useCluster(shape: Shape): Cluster {
  let cluster: Cluster;
  let keepsLogs = true;
  beforeAll(async () => {
    cluster = await openCluster(shape);
    await cluster.install();
    keepsLogs = false;
  });
  beforeEach(() => cluster.expireSecrets());
  afterEach(({ task }) => void (keepsLogs ||= task.result.state === 'fail'));
  afterAll(() => cluster?.stop(keepsLogs));
  return new Proxy({} as Cluster, { get: (_, key) => cluster[key] });
}

async function openCluster(shape: Shape) {
  const cli = RELEASE ? (await buildRelease(RELEASES[RELEASE])).command : CLI;
  const [lingerMs, MILLWRIGHT_MASTER_DRAIN] = shape.hasSlowBalancer ? [20_000, ''] : [2000, '3s'];
  const settings = { MILLWRIGHT_POLL_INTERVAL: '500ms', MILLWRIGHT_MASTER_DRAIN };
  const rig = await startRig(inject('servers'), settings, { command: cli });
  const [targetGroup] = rig.network.controlPlaneTargetGroups;
  rig.proxy.publish({ images: [{ imageId: IMAGES[NEW_VERSION] }] });
  const folder = mkdtempSync(join(tmpdir(), 'millwright-kubeadm-'));
  const admin = join(folder, 'secrets/admin.conf');
  const kubeconfig = join(folder, 'secrets/millwright.conf');

  const edit = (file: string, change: (text: string) => string) =>
    writeFileSync(join(folder, file), change(readFileSync(join(folder, file), 'utf8')));
  /** Tried again for as long as a control plane that has lost a member may need. */
  const kubectl = (...args: string[]) =>
    vi.waitFor(
      () =>
        output(KUBECTL, [
          '--kubeconfig',
          admin,
          '--cache-dir',
          join(folder, '.cache'),
          '--request-timeout=10s',
          ...args,
        ]),
      { timeout: 90_000, interval: 500 },
    );
  const list = async (...args: string[]) => JSON.parse(await kubectl('get', ...args, '-o', 'json')).items;

  /** The workload's pods that were on each host when it was killed. */
  const casualties: Promise<string[]>[] = [];
  const podsOn = async ({ nodeName }: Host) =>
    (await list('pods', '--field-selector', `spec.nodeName=${nodeName}`)).map(({ metadata }) => metadata.name);
  const hosts = runHosts(rig, 'example', (host) => casualties.push(podsOn(host).catch((error) => [String(error)])));
  const balancer = await runBalancer(rig, targetGroup.arn, hosts.live, lingerMs);

  /** Starts `millwright` on the cluster's files. */
  function start(words: string, { withFiles = true } = {}) {
    const files = withFiles ? ['-f', folder] : ['--cluster', 'example', '--region', rig.region];
    const command = startProgram([process.execPath, cli, ...words.split(' '), ...files], rig.settings);
    command.child.stdin.end();
    if (process.env.VERBOSE) command.child.stderr.on('data', (text) => process.stderr.write(text));
    return command;
  }

  /** Asks every master, since one may not have joined yet, or may have left. An answer proves that there is a quorum. */
  const etcdMembers = (): Promise<string[]> =>
    vi.waitFor(
      () =>
        Promise.any(
          hosts
            .live()
            .filter(({ isMaster }) => isMaster)
            .map(etcdMembersAt),
        ),
      {
        timeout: 30_000,
        interval: 500,
      },
    );

  async function etcdMembersAt({ address, folder: hostFolder }: Host) {
    const pki = join(hostFolder, 'etc/kubernetes/pki/etcd');
    const flags = [
      `--endpoints=https://${address}:2379`,
      `--cacert=${pki}/ca.crt`,
      `--cert=${pki}/peer.crt`,
      `--key=${pki}/peer.key`,
    ];
    const { members } = JSON.parse(await output(ETCDCTL, [...flags, 'member', 'list', '--write-out=json']));
    return members
      .map(({ name, isLearner }) => (isLearner ? `learner ${name ?? 'that has not started'}` : name))
      .sort();
  }

  async function writeFiles() {
    cpSync(join(EXAMPLES, 'kubeadm'), folder, { recursive: true });
    writeFileSync(
      join(folder, 'network.json'),
      JSON.stringify({ cluster: { ...rig.network, controlPlaneTargetGroups: [targetGroup] } }),
    );
    edit('cluster.yaml', (text) =>
      text.replace(/replicas: (\d)/g, (_, count) => `replicas: ${count === '3' ? shape.masters : shape.nodes}`),
    );
    // Debian has one etcd.
    edit('bootstrap/init.txt', (text) => `${text}      etcd: { local: { imageTag: ${ETCD_TAG} } }\n`);
    await output('sh', [
      join(folder, 'make-secrets.sh'),
      ENDPOINT,
      ...(shape.certificateFiles ? ['--certificate-files'] : []),
    ]);
    if (shape.withoutProviderIds)
      edit('secrets/bootstrap.yaml', (text) => text.replace(/^ +kubeletExtraArgs:\n.*\n.*\n/gm, ''));
  }

  /** It has only the rights of examples/adapter-rbac.yaml, and signs in through a program. */
  async function writeAdapterKubeconfig() {
    const apiVersion = 'client.authentication.k8s.io/v1';
    const token = (await kubectl('create', 'token', 'millwright', '-n', 'kube-system', '--duration=2h')).trim();
    const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } });
    const users = [{ name: 'admin', user: { exec: { apiVersion, command: 'echo', args: [credential] } } }];
    writeFileSync(kubeconfig, JSON.stringify({ ...parse(readFileSync(admin, 'utf8')), users }));
  }

  const millwright = (...args: string[]) =>
    output(process.execPath, [cli, ...args, '-f', folder], isolatedEnvironment(rig.settings));

  return {
    ...{ rig, folder, admin, kubeconfig, hosts, balancer, edit, kubectl, list, start, etcdMembers },
    run: (words: string) => start(words).ended,
    instanceIds: () => hosts.live().map(({ instanceId }) => instanceId),
    casualties: async () => (await Promise.all(casualties.splice(0))).flat(),
    versionInFiles: (version: string) =>
      edit('cluster.yaml', (text) =>
        text.replace(/version: v1\S+/g, `version: ${version}`).replace(/ami-\w+/g, IMAGES[version]),
      ),

    async install() {
      await writeFiles();
      await millwright('create', 'example-control-plane-0');
      await kubectl('apply', '-f', join(EXAMPLES, 'adapter-rbac.yaml'));
      await writeAdapterKubeconfig();
      await millwright('apply', '--yes', '--kubeconfig', kubeconfig, '--healthy-timeout', '3m');
      await kubectl('apply', '-f', fileURLToPath(new URL('workload.yaml', import.meta.url)));
      await kubectl('wait', '--for=jsonpath={.status.readyReplicas}=2', 'deployment/web');
    },

    async expireSecrets() {
      await kubectl('delete', 'secrets', '-n', 'kube-system', '--field-selector', 'type=bootstrap.kubernetes.io/token');
      await kubectl('delete', 'secret', '-n', 'kube-system', 'kubeadm-certs', '--ignore-not-found');
      await Promise.all(casualties.splice(0));
    },

    /** Judges by Kubernetes and etcd alone. */
    async expectWhole({ masters, nodes } = shape as Pick<Shape, 'masters' | 'nodes'>) {
      const namesOf = (some: Host[]) => some.map(({ nodeName }) => nodeName).sort();
      const liveMasters = hosts.live().filter(({ isMaster }) => isMaster);
      expect([liveMasters.length, hosts.live().length]).toEqual([masters, masters + nodes]);
      expect(await kubectl('get', 'configmap', 'first-day', '-o', 'name')).toBe('configmap/first-day\n');
      expect(await etcdMembers()).toEqual(namesOf(liveMasters));
      const describe = ({ metadata, spec, status }) =>
        `${metadata.name}${spec.unschedulable ? ' cordoned' : ''}${status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True') ? '' : ' not ready'}`;
      expect((await list('nodes')).map(describe).sort()).toEqual(namesOf(hosts.live()));
    },

    async expectVersion(version: string) {
      const kubelets = (await list('nodes')).map(({ status }) => status.nodeInfo.kubeletVersion);
      const apiServers = await Promise.all(
        hosts
          .live()
          .filter(({ isMaster }) => isMaster)
          .map(
            async ({ address }) =>
              JSON.parse(await kubectl('--server', `https://${address}:6443`, 'get', '--raw', '/version')).gitVersion,
          ),
      );
      const proxy = await kubectl(
        'get',
        'daemonset',
        'kube-proxy',
        '-n',
        'kube-system',
        '-o',
        'jsonpath={.spec.template.spec.containers[0].image}',
      );
      expect([...new Set([...kubelets, ...apiServers, proxy.split(':')[1]])]).toEqual([version]);
    },

    async stop(keepsLogs: boolean) {
      await balancer.stop();
      await hosts.stop({ keepsLogs });
      await rig.stop();
      rmSync(folder, { recursive: true });
      if (keepsLogs) console.error(`The hosts' logs are in ${hosts.root}.`);
    },
  };
}
