import { parse, parseAllDocuments } from 'yaml';
import { type KubeadmLaunch, renderKubeadm } from '../../bootstrap/kubeadm/render.js';
import { readKubeadmSpec } from '../../bootstrap/kubeadm/spec.js';
import type { Role } from '../../contract/schemas/requests.js';

export const ENDPOINT = 'api.example.test:6443';

const CLUSTER = {
  name: 'blue',
  kubernetes: { endpoint: ENDPOINT, podCIDRs: ['10.32.0.0/16'], serviceCIDRs: ['10.64.0.0/20'] },
};

export const FIRST_MASTER = { role: 'control-plane', starts: true } as const;
export const JOINING_MASTER = { role: 'control-plane', starts: false } as const;
export const NODE = { role: 'node', starts: false } as const;

/** Text that YAML would take for something else, or would change, if it were written without care. */
export const AWKWARD_TEXTS = [
  ...['on', 'No', 'y', 'null', '~', '0100', '1e3', 'e3', '0x1f', '1_000', '12:30', '2027-01-02', '.inf', '<<', '='],
  ...['-', '- a', 'a:', 'a: b', 'a #b', '#a', '*a', '&a', '!a', '%a', '@a', '|', '>', '[a]', '{a}', '---', '...'],
  ...[' a', 'a ', '\ta', 'a\tb', `it's`, `"it's"`, ` 'a' `, 'a\\nb', "a\\'", '$a `b`', 'MIME-Version: é'],
  ...['a\n', 'a\nb', 'a\n\n', '\n', '\na', ' a\nb\n', '\ta\n\tb\n', 'a\n  ', '  \na\n', 'a\n\n \nb\n', 'a\n---\nb\n'],
  ...['a\r\nb\r\n', 'a\rb', 'a\x1b[0m\x7f', 'a\x85b', 'a\u2028b', '\ufeffa', 'é 世界 😀\nb\n', '50%}\n'],
];

export function specOf(written: object, role: Role = 'control-plane') {
  return readKubeadmSpec(Buffer.from(JSON.stringify(written)), role);
}

export function rendered(written: object, launch: Partial<KubeadmLaunch> = {}) {
  const whole = { cluster: CLUSTER, kubernetesVersion: 'v1.33.4', ...FIRST_MASTER, ...launch };
  return renderKubeadm(specOf(written, whole.role), whole);
}

export function cloudConfigIn({ data }: { data: Buffer }) {
  return parse(data.toString(), { version: '1.1' });
}

/** The text of each file that the data writes, by its path. */
export function filesIn(payload: { format: string; data: Buffer }): Record<string, string> {
  if (payload.format === 'cloud-init')
    return Object.fromEntries(cloudConfigIn(payload).write_files.map(({ path, content }) => [path, content]));
  const { files } = JSON.parse(payload.data.toString()).storage;
  const textOf = (source = '') => Buffer.from(source.replace('data:;base64,', ''), 'base64').toString();
  return Object.fromEntries(files.map(({ path, contents }) => [path, textOf(contents?.source)]));
}

export function kubeadmFileIn(payload: { format: string; data: Buffer }) {
  return Object.entries(filesIn(payload)).find(([path]) => /^\/(run\/kubeadm\/|etc\/kubeadm\.yml)/.test(path))![1];
}

export function documentsIn(yaml: string) {
  const documents = parseAllDocuments(yaml, { version: '1.1' }).map((document) => document.toJS());
  return Object.fromEntries(documents.map((document) => [document.kind, document]));
}

/** kubeadm's documents, by their kind. */
export function configurationOf(written: object, launch: Partial<KubeadmLaunch> = {}) {
  return documentsIn(kubeadmFileIn(rendered(written, launch)));
}
