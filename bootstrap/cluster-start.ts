import { basename } from 'node:path/posix';
import type { ClusterStart } from '../contract/bootstrap.js';
import { type Content, unpack } from './contents.js';
import type { Payload } from './payload.js';

interface Distribution {
  command: string;
  starts: RegExp;
  joins: RegExp;
  /** The same command starts and joins a cluster, and joins if it is given a server. */
  joiningWins?: boolean;
}

const KUBEADM = String.raw`\bkubeadm["']?(?:[ \t]+-\S+(?:[ \t]+[^\s-]\S*)??){0,8}[ \t]+["']?`;
const RANCHER_JOINS =
  /--server[= ]|^[ \t]*(server|datastore-endpoint):[ \t]*\S|(K3S|RKE2)_(URL|DATASTORE_ENDPOINT)=|--datastore-endpoint/m;

const DISTRIBUTIONS: Distribution[] = [
  {
    command: 'kubeadm init',
    starts: new RegExp(String.raw`${KUBEADM}init(?![\w-]|[^;&|\n]{0,500}(?:\bphase[ \t]|--dry-run|--help))`),
    joins: new RegExp(String.raw`${KUBEADM}join\b`),
  },
  {
    command: 'k3s server --cluster-init',
    starts: /--cluster-init(?!=false)|cluster-init:[ \t]*["']?true|K3S_CLUSTER_INIT=["']?(true|1)/,
    joins: RANCHER_JOINS,
  },
  {
    command: 'k3s server',
    starts: /\bk3s[ \t]+server\b|INSTALL_K3S_EXEC=["']?server\b|get\.k3s\.io(?!.{0,500}\bagent\b)/,
    joins: RANCHER_JOINS,
    joiningWins: true,
  },
  { command: 'rke2 server', starts: /\brke2[ -]server\b/, joins: RANCHER_JOINS, joiningWins: true },
  {
    command: 'k0s install controller',
    starts: /\bk0s[ \t]+(install[ \t]+)?controller\b/,
    joins: /--token-file\b/,
    joiningWins: true,
  },
  { command: 'k8s bootstrap', starts: /\bk8s[ \t]+bootstrap\b/, joins: /\bk8s[ \t]+join-cluster\b/ },
  {
    command: 'machine.type: init',
    starts: /^[ \t]+type:[ \t]*["']?init["']?[ \t]*$/m,
    joins: /^[ \t]+type:[ \t]*["']?(controlplane|worker)\b/m,
  },
];

/** Paths whose files take effect even if no command names them. */
const ACTIVE_PATHS = /^\/(var\/lib\/cloud\/scripts\/|etc\/(rancher\/|cron|rc\.local|systemd\/.*\.(d|wants)\/))/;

/** Whether the data starts a cluster or joins one, going by what the instance would run. */
export async function clusterStartIn({
  format,
  data,
}: Pick<Payload, 'format' | 'data'>): Promise<ClusterStart | undefined> {
  const text = whatRuns((await unpack(format, data)).contents);
  for (const { command, starts, joins, joiningWins } of DISTRIBUTIONS) {
    if (!starts.test(text)) continue;
    return { command, effect: !joins.test(text) ? 'starts' : joiningWins ? 'joins' : 'chooses' };
  }
  return DISTRIBUTIONS.some(({ joins }) => joins.test(text)) ? { command: '', effect: 'joins' } : undefined;
}

/** The text of the commands, of the files that they name, and so on. A file that nothing names never runs. */
function whatRuns(contents: Content[]): string {
  const waiting = new Set(contents);
  const texts: string[] = [];
  let reached = contents.filter(({ path }) => path === undefined || ACTIVE_PATHS.test(path));
  while (reached.length > 0) {
    for (const content of reached) waiting.delete(content);
    const text = reached.map((content) => commandsIn(content.text)).join('\n');
    const words = new Set(text.split(/[^\w.@-]+/));
    texts.push(text);
    reached = [...waiting].filter(({ path = '' }) =>
      [basename(path), basename(path, '.service')].some((name) => words.has(name)),
    );
  }
  return texts.join('\n');
}

/** Matches a command that prints, up to its end. The lengths are bounded, since a line can hold megabytes. */
const PRINTING =
  /\b(?:echo|printf|logger)[ \t](?:"[^"\n]{0,2000}"|'[^'\n]{0,2000}'|[^"'\n;&|>]{1,2000}){0,50}(\|(?!\|)|>(?!&|.{0,100}log\b))?/g;

/** The script without comments and printed text. Text that is piped, or written to a file other than a log, stays. */
function commandsIn(script: string): string {
  return script
    .replace(/\\\r?\n/g, ' ')
    .replace(/(^|[ \t])#.*/gm, '')
    .replace(/^(Description|Documentation)=.*/gm, '')
    .replace(PRINTING, (whole, redirection) => (redirection ? whole : ''));
}
