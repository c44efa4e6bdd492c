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
  /** Removes one of `leaving`, after it has handed its leadership to a member that stays. */
  remove: (member: EtcdMember, leaving: EtcdMember[]) => Promise<void>;
}

/** Asks the first of the pods that answers. */
export async function readEtcd({ api, log }: Adapter, pods: V1Pod[]): Promise<Etcd> {
  let problem = 'no etcd pod is running';
  for (const pod of pods) {
    try {
      const members = await listMembers(api, pod);
      return {
        members,
        async remove(member, leaving) {
          const heir = member.isLeader && nextLeader(members, leaving);
          if (heir) await etcdctl(api, pod, ['move-leader', heir.id], member.clientUrl);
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
  // It fails if any member is silent, and still prints the others.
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

/** Ids have 64 bits, which `JSON.parse` would round. They come out in hex. */
function parseIds(json: string): unknown {
  return JSON.parse(
    json.replace(
      /("(?:ID|member_id|leader)":)(\d+)/g,
      (_, key: string, id: string) => `${key}"${BigInt(id).toString(16)}"`,
    ),
  );
}

async function etcdctl(api: Api, pod: V1Pod, words: string[], endpoints?: string): Promise<string> {
  const { succeeded, stdout, stderr } = await api.exec(pod, commandFor(pod, words, endpoints));
  if (succeeded) return stdout;
  throw new NotYet(`etcd refuses "${words.slice(0, 2).join(' ')}" for now: ${stderr.trim().split('\n').at(-1) ?? ''}`);
}

/** Signs in with the member's own peer certificate, wherever the cluster keeps it. */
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
