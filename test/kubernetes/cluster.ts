import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, expect, inject, vi } from 'vitest';
import { parse } from 'yaml';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { EXAMPLES, startProgram } from '../support/command.js';
import { emptyNamespace } from '../support/empty-namespace.js';
import { startRig } from '../support/rig.js';
import { CLI } from '../support/worker.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';
import { runBalancer } from './balancer.js';
import { editFile, type Shape, writeOwnData, writeTemplate } from './files.js';
import { type Host, IMAGES, runHosts } from './hosts.js';
import { ETCDCTL, KUBECTL, NEW_VERSION } from './programs.js';

/** `KUBERNETES_RELEASE=0.3.0` runs the tests on that release, whose faults show that they can find such. */
const RELEASE = process.env.KUBERNETES_RELEASE;

export type Cluster = Awaited<ReturnType<typeof openCluster>>;

const output = async (command: string, args: string[], env?: NodeJS.ProcessEnv) =>
  (await promisify(execFile)(command, args, { env, maxBuffer: Infinity })).stdout;

/** One real cluster for a test file, made from the user's own data. Each test finds it as on its 200th day. */
export function useCluster(shape: Shape): Cluster {
  const cluster = useHosts(shape, (opened) => opened.install());
  beforeEach(() => cluster.expireSecrets());
  return cluster;
}

/** A Cluster API file, and hosts that wait for the tests to apply it. */
export function useTemplate(shape: Shape): Cluster {
  return useHosts(shape, ({ folder }) => writeTemplate(folder, shape));
}

export function useHosts(shape: Shape, prepare: (cluster: Cluster) => unknown): Cluster {
  let cluster: Cluster;
  let keepsLogs = true;
  beforeAll(async () => {
    cluster = await openCluster(shape);
    await prepare(cluster);
    keepsLogs = false;
  });
  afterEach(({ task }) => void (keepsLogs ||= task.result.state === 'fail'));
  afterAll(() => cluster?.stop(keepsLogs));
  return new Proxy({} as Cluster, { get: (_, key) => cluster[key] });
}

async function openCluster(shape: Shape) {
  const { release = RELEASE, isAsInProduction, hasSlowBalancer = isAsInProduction } = shape;
  const cli = release ? (await buildRelease(RELEASES[release])).command : CLI;
  const [lingerMs, MILLWRIGHT_MASTER_DRAIN] = hasSlowBalancer ? [20_000, ''] : [2000, '3s'];
  const settings = { MILLWRIGHT_POLL_INTERVAL: isAsInProduction ? '' : '500ms', MILLWRIGHT_MASTER_DRAIN };
  const rig = await startRig(inject('servers'), settings, { command: cli });
  const [targetGroup] = rig.network.controlPlaneTargetGroups;
  rig.proxy.publish({ images: [{ imageId: IMAGES[NEW_VERSION] }] });
  const folder = mkdtempSync(join(tmpdir(), 'millwright-kubeadm-'));
  const admin = join(folder, 'secrets/admin.conf');
  const kubeconfig = join(folder, 'secrets/millwright.conf');

  const network = { cluster: { ...rig.network, controlPlaneTargetGroups: [targetGroup] } };
  writeFileSync(join(folder, 'network.json'), JSON.stringify(network));
  const commandSettings = { ...rig.settings };

  const edit = (file: string, change: (text: string) => string) => editFile(join(folder, file), change);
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
    const command = startProgram([process.execPath, cli, ...words.split(' '), ...files], commandSettings);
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

  async function etcdctl({ address, folder: hostFolder }: Host, ...words: string[]) {
    const pki = join(hostFolder, 'etc/kubernetes/pki/etcd');
    const flags = [
      `--endpoints=https://${address}:2379`,
      `--cacert=${pki}/ca.crt`,
      `--cert=${pki}/peer.crt`,
      `--key=${pki}/peer.key`,
    ];
    return JSON.parse(await output(ETCDCTL, [...flags, ...words, '--write-out=json']));
  }

  async function leadsEtcd(host: Host) {
    const [{ Status }] = await etcdctl(host, 'endpoint', 'status');
    return Status.leader === Status.header.member_id;
  }

  async function etcdMembersAt(host: Host) {
    const { members } = await etcdctl(host, 'member', 'list');
    return members
      .map(({ name, isLearner }) => (isLearner ? `learner ${name ?? 'that has not started'}` : name))
      .sort();
  }

  /** It has only the rights of examples/adapter-rbac.yaml, and signs in through a program. */
  async function writeAdapterKubeconfig() {
    await kubectl('apply', '-f', join(EXAMPLES, 'adapter-rbac.yaml'));
    const apiVersion = 'client.authentication.k8s.io/v1';
    const token = (await kubectl('create', 'token', 'millwright', '-n', 'kube-system', '--duration=2h')).trim();
    const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } });
    const config = parse(readFileSync(admin, 'utf8'));
    const users = [{ name: config.users[0].name, user: { exec: { apiVersion, command: 'echo', args: [credential] } } }];
    writeFileSync(kubeconfig, JSON.stringify({ ...config, users }));
  }

  const millwright = (...args: string[]) =>
    output(process.execPath, [cli, ...args, '-f', folder], isolatedEnvironment(commandSettings));

  async function deployWorkload() {
    await kubectl('apply', '-f', fileURLToPath(new URL('workload.yaml', import.meta.url)));
    await kubectl('wait', '--for=jsonpath={.status.readyReplicas}=2', 'deployment/web');
  }

  return {
    ...{ rig, folder, admin, kubeconfig, hosts, balancer, edit, kubectl, list, start, etcdMembers, deployWorkload },
    ...{ leadsEtcd, millwright, writeAdapterKubeconfig },
    run: (words: string) => start(words).ended,
    instanceIds: () => hosts.live().map(({ instanceId }) => instanceId),
    casualties: async () => (await Promise.all(casualties.splice(0))).flat(),
    versionInFiles: (version: string) =>
      edit('cluster.yaml', (text) =>
        text.replace(/version: v1\S+/g, `version: ${version}`).replace(/ami-\w+/g, IMAGES[version]),
      ),

    async install() {
      await writeOwnData(folder, shape);
      await millwright('create', 'example-control-plane-0');
      await writeAdapterKubeconfig();
      await millwright('apply', '--yes', '--kubeconfig', kubeconfig, '--healthy-timeout', '3m');
      await deployWorkload();
    },

    /** For a cluster whose keys Millwright holds. */
    async signIn() {
      mkdirSync(dirname(admin), { recursive: true });
      writeFileSync(admin, await millwright('kubeconfig'));
    },

    /** The seal key is lost with it. */
    async loseDatabase() {
      const empty = await emptyNamespace(rig);
      await rig.replaceWorker(empty);
      Object.assign(commandSettings, empty);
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
