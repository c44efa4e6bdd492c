import { isIPv6 } from 'node:net';
import type { V1Pod } from '@kubernetes/client-node';
import { type Adapter, NotYet } from './adapter.js';
import { type Api, describeError } from './api.js';
import { describeMember, type EtcdMember, type Membership, nextLeader } from './etcd-rules.js';

// The adapter reaches etcd by running etcdctl in a member's pod.

interface ListedMember {
  ID: string;
  name?: string;
  peerURLs: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}

interface EndpointStatus {
  Status: { header: { member_id: string }; leader?: string; version: string; errors?: string[] };
}

/** A placeholder is known by its peer port, which is above those that Linux gives out, and on which nothing listens. */
const PLACEHOLDER_PORTS = Array.from({ length: 20 }, (_, index) => String(62380 + index));

export interface Etcd extends Membership {
  /** Removes `member`. If it leads, it first hands the leadership to a member that is not in `leaving`. */
  remove: (member: EtcdMember, leaving?: EtcdMember[]) => Promise<void>;
  addPlaceholder: (address: string) => Promise<void>;
}

/** Reads etcd's members through the first of the pods that answers. */
export async function readEtcd(adapter: Adapter, pods: V1Pod[]): Promise<Etcd> {
  let problem = 'no etcd pod is running';
  for (const pod of pods) {
    try {
      return await readThrough(adapter, pod);
    } catch (error) {
      problem = describeError(error);
    }
  }
  throw new Error(problem);
}

async function readThrough({ api, log, signal }: Adapter, pod: V1Pod): Promise<Etcd> {
  const { members: listed } = parseIds(await etcdctl(api, pod, ['member', 'list'])) as { members: ListedMember[] };
  const portOf = ({ peerURLs: [url] }: ListedMember): string => (url ? new URL(url).port : '');
  const isPlaceholder = (one: ListedMember): boolean => !one.name && PLACEHOLDER_PORTS.includes(portOf(one));
  const all = await withStatuses(api, pod, listed);
  const placeholders = all.filter(({ id }) => listed.some((one) => one.ID === id && isPlaceholder(one)));
  const members = all.filter((member) => !placeholders.includes(member));

  function change(words: string[], endpoints?: string): Promise<string> {
    signal.throwIfAborted();
    return etcdctl(api, pod, words, endpoints);
  }
  return {
    members,
    placeholders,
    mostLearners: Number(flagOf(pod, 'max-learners') ?? flagOf(pod, 'experimental-max-learners') ?? 1),
    async remove(member, leaving = [member]) {
      const newLeader = member.isLeader && nextLeader(members, leaving);
      if (newLeader) await change(['move-leader', newLeader.id], member.clientUrl);
      await change(['member', 'remove', member.id]);
      const what = placeholders.includes(member) ? `etcd's placeholder for ${member.peerHosts.join()}` : undefined;
      log(`Removed ${what ?? describeMember(member)}.`);
    },
    async addPlaceholder(address) {
      const port = PLACEHOLDER_PORTS.find((one) => !listed.map(portOf).includes(one)) ?? '';
      const url = `https://${isIPv6(address) ? `[${address}]` : address}:${port}`;
      await change(['member', 'add', 'millwright-placeholder', '--learner', `--peer-urls=${url}`]);
      log(`Added a placeholder to etcd, so that the master at ${address} cannot join before it ends.`);
    },
  };
}

async function withStatuses(api: Api, pod: V1Pod, members: ListedMember[]): Promise<EtcdMember[]> {
  const endpoints = members.flatMap(({ clientURLs }) => clientURLs?.[0] ?? []).join();
  // `endpoint status` fails if any member is silent, but still prints the others, so its exit status is ignored.
  const { stdout } = await api.exec(pod, commandFor(pod, ['endpoint', 'status'], endpoints));
  const statuses = (parseIds(stdout || 'null') ?? []) as EndpointStatus[];
  return members.map(({ ID, name = '', peerURLs, clientURLs, isLearner = false }) => {
    const status = statuses.find(({ Status }) => Status.header.member_id === ID)?.Status;
    return {
      id: ID,
      name,
      peerHosts: peerURLs.map((url) => new URL(url).hostname.replace(/^\[|]$/g, '')),
      clientUrl: clientURLs?.[0],
      isLearner,
      isHealthy: status?.leader !== undefined,
      isLeader: status?.leader === ID,
      version: status?.version,
      alarms: (status?.errors ?? []).flatMap((error) => /alarm:(\w+)/.exec(error)?.[1] ?? []),
    };
  });
}

/** Parses etcdctl's JSON, with ids as hex strings. They have 64 bits, which `JSON.parse` would round. */
function parseIds(json: string): unknown {
  const ids = /(?<="(?:ID|member_id|leader)":)\d+/g;
  return JSON.parse(json.replace(ids, (id) => `"${BigInt(id).toString(16)}"`));
}

async function etcdctl(api: Api, pod: V1Pod, words: string[], endpoints?: string): Promise<string> {
  const { succeeded, stdout, stderr } = await api.exec(pod, commandFor(pod, words, endpoints));
  if (succeeded) return stdout;
  throw new NotYet(`etcd refuses "${words.slice(0, 2).join(' ')}" for now: ${stderr.trim().split('\n').at(-1) ?? ''}`);
}

function flagOf({ spec }: V1Pod, name: string): string | undefined {
  const { command = [], args = [] } = spec?.containers[0] ?? {};
  return [...command, ...args].find((word) => word.startsWith(`--${name}=`))?.split('=')[1];
}

/** Builds an etcdctl command that uses the member's own peer certificate, at the paths in the pod's flags. */
function commandFor(pod: V1Pod, words: string[], endpoints?: string): string[] {
  const flag = (name: string): string => flagOf(pod, name) ?? '';
  return [
    'etcdctl',
    `--endpoints=${endpoints ?? flag('advertise-client-urls')}`,
    `--cacert=${flag('trusted-ca-file')}`,
    `--cert=${flag('peer-cert-file')}`,
    `--key=${flag('peer-key-file')}`,
    '--command-timeout=4s',
    '--write-out=json',
    ...words,
  ];
}
