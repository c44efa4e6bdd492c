import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { connect, createServer } from 'node:net';
import { networkInterfaces, tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { onExit } from 'signal-exit';
import { describeInstance } from '../support/account.js';
import type { Rig } from '../support/rig.js';
import { NEW_VERSION, OLD_VERSION, PROGRAMS } from './programs.js';
import { bootScriptOf } from './user-data.js';

export const BRIDGE = 'vpc';
/** In the emulator's VPC, and in none of its subnets. */
export const GATEWAY = '10.0.255.254';

/** The first is the example's own. */
export const IMAGES = { [OLD_VERSION]: 'ami-04681a1dbd79675a5', [NEW_VERSION]: 'ami-0000000000001343a' };

/** A host's root is this user outside it. */
const HOST_USER = 100_000;

export interface Host {
  instanceId: string;
  isMaster: boolean;
  nodeName: string;
  address: string;
  folder: string;
  isUp: boolean;
  poweredAt: number;
  frozenAt?: number;
  process: ChildProcess;
}

/** Boots each of the cluster's instances as a real host, and kills the host when its instance stops running. */
export function runHosts({ proxy, aws }: Rig, clusterName: string, onKilled: (host: Host) => void) {
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo' && name !== BRIDGE))
    throw new Error('This network namespace may have a way out. Use `npm run test:kubernetes`.');
  const root = mkdtempSync(join(tmpdir(), 'millwright-hosts-'));
  chmodSync(root, 0o755);
  const hosts = new Map<string, Host>();
  const removeExitHook = onExit(() => hosts.forEach(kill));
  let isStopping = false;

  async function boot({ instanceId, tags, zone }): Promise<Host> {
    const { PrivateIpAddress: address, ImageId } = await describeInstance(aws, instanceId);
    const nodeName = `ip-${address.replaceAll('.', '-')}`;
    const folder = join(root, instanceId);
    mkdirSync(folder);
    chownSync(folder, HOST_USER, HOST_USER);
    copyFileSync(new URL('host.sh', import.meta.url), join(folder, 'host.sh'));
    const variables = {
      'ds.meta_data.local_hostname': nodeName,
      'ds.meta_data.local_ipv4': address,
      'v1.availability_zone': zone,
      'v1.instance_id': instanceId,
    };
    writeFileSync(join(folder, 'user-data.sh'), await bootScriptOf(aws, instanceId, variables));
    writeFileSync(join(folder, 'boot.log'), '');
    chownSync(join(folder, 'boot.log'), HOST_USER, HOST_USER);

    const version = Object.keys(IMAGES).find((one) => IMAGES[one] === ImageId);
    const isMaster = tags['sigs.k8s.io/cluster-api-provider-aws/role'] === 'control-plane';
    const process = await powerOn(folder, [PROGRAMS, version, nodeName, address, GATEWAY]);
    return { instanceId, isMaster, nodeName, address, folder, isUp: true, poweredAt: Date.now(), process };
  }

  async function follow() {
    for (; !isStopping; await sleep(100)) {
      for (const launch of proxy.launches.filter(({ tags }) => tags['millwright/cluster'] === clusterName)) {
        const host = hosts.get(launch.instanceId);
        if (!host && launch.state === 'running') hosts.set(launch.instanceId, await boot(launch));
        if (host?.isUp) proxy.setCondition(host.instanceId, { console: fileOf(host, 'boot.log') });
        if (host?.isUp && launch.state !== 'running') {
          kill(host);
          onKilled(host);
        }
      }
    }
  }

  const awsPort = Number(new URL(proxy.endpoint).port);
  const toAws = createServer((client) => {
    const upstream = connect(awsPort, '127.0.0.1');
    pipeline(client, upstream, client, () => undefined);
  }).listen(awsPort, GATEWAY);

  const following = follow();
  return {
    root,
    live: () => [...hosts.values()].filter(({ isUp }) => isUp),
    /** How many hosts have been told to start a cluster. */
    starts: () =>
      [...hosts.values()].filter((host) => /kubeadm( init|-restore)/.test(fileOf(host, 'user-data.sh'))).length,
    async stop({ keepsLogs = false } = {}) {
      isStopping = true;
      toAws.close();
      await following;
      hosts.forEach(kill);
      removeExitHook();
      if (!keepsLogs) rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

const fileOf = ({ folder }: Host, name: string) => readFileSync(join(folder, name), 'utf8');

/** The host waits, in its first two namespaces, until it has been given its users and its network. */
async function powerOn(folder: string, args: string[]) {
  const script =
    'echo; read _; exec unshare --mount --uts --ipc --pid --kill-child --mount-proc bash host.sh "$@" >host.log 2>&1';
  const child = spawn('unshare', ['--user', '--net', 'sh', '-c', script, 'sh', ...args], {
    cwd: folder,
    uid: HOST_USER,
    gid: HOST_USER,
    env: { PATH: '/usr/sbin:/usr/bin' },
    detached: true,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  await once(child.stdout, 'data');
  for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${child.pid}/${map}`, `0 ${HOST_USER} 65536`);
  const link = `host${child.pid}`;
  execFileSync('ip', ['link', 'add', link, 'type', 'veth', 'peer', 'name', 'eth0', 'netns', String(child.pid)]);
  execFileSync('ip', ['link', 'set', link, 'master', BRIDGE, 'up']);
  child.stdin.end();
  return child;
}

/** Stops every process of the host. Its instance goes on running, and its kernel goes on accepting connections. */
export function freeze(host: Host) {
  const usersOf = (pid: string | number) => readlinkSync(`/proc/${pid}/ns/user`);
  const own = usersOf(host.process.pid);
  if (own === usersOf('self')) throw new Error(`Host ${host.nodeName} has no namespace of its own.`);
  // The second pass meets any process that was forked during the first.
  for (let pass = 0; pass < 2; pass++) {
    for (const pid of readdirSync('/proc').filter(Number)) {
      try {
        if (usersOf(pid) === own) process.kill(Number(pid), 'SIGSTOP');
      } catch (error) {
        if (!['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) throw error;
      }
    }
  }
  host.frozenAt = Date.now();
}

function kill(host: Host) {
  if (host.isUp && host.process.exitCode === null) process.kill(-host.process.pid, 'SIGKILL');
  // The kernel would remove the link too, but so late that the next cluster could meet it.
  spawnSync('ip', ['link', 'delete', `host${host.process.pid}`]);
  host.isUp = false;
}
