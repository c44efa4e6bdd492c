import type { V1Pod } from '@kubernetes/client-node';
import { type Adapter, NotYet } from './adapter.js';
import { type Api, describeError } from './api.js';
import { describeMember, type EtcdMember, nextLeader } from './etcd-rules.js';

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

export interface Etcd {
  members: EtcdMember[];
  /** Removes `member`. If it leads, it first hands the leadership to a member that is not in `leaving`. */
  remove: (member: EtcdMember, leaving: EtcdMember[]) => Promise<void>;
}

/** Reads etcd's members through the first of the pods that answers. */
export async function readEtcd({ api, log }: Adapter, pods: V1Pod[]): Promise<Etcd> {
  let problem = 'no etcd pod is running';
  for (const pod of pods) {
    try {
      const members = await listMembers(api, pod);
      return {
        members,
        async remove(member, leaving) {
          const newLeader = member.isLeader && nextLeader(members, leaving);
          if (newLeader) await etcdctl(api, pod, ['move-leader', newLeader.id], member.clientUrl);
          await etcdctl(api, pod, ['member', 'remove', member.id]);
          log(`Removed ${describeMember(member)}.`);
        },
      };
    } catch (error) {
      problem = describeError(error);
    }
  }
  throw new Error(problem);
}

async function listMembers(api: Api, pod: V1Pod): Promise<EtcdMember[]> {
  const { members } = parseIds(await etcdctl(api, pod, ['member', 'list'])) as { members: ListedMember[] };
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

/** Builds an etcdctl command that uses the member's own peer certificate, at the paths in the pod's flags. */
function commandFor({ spec }: V1Pod, words: string[], endpoints?: string): string[] {
  const { command = [], args = [] } = spec?.containers[0] ?? {};
  const flag = (name: string): string =>
    [...command, ...args].find((word) => word.startsWith(`--${name}=`))?.split('=')[1] ?? '';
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
