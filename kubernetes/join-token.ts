import { randomInt } from 'node:crypto';
import { unpack } from '../bootstrap/contents.js';
import { milliseconds } from '../contract/core/duration.js';
import type { BootstrapFormat } from '../contract/schemas/requests.js';
import type { HookLaunch } from '../contract/schemas/results.js';
import { type Adapter, persist } from './adapter.js';
import { SYSTEM, unlessPresent } from './api.js';

const TOKEN = /token\w*["'\s:=,]{1,8}([a-z0-9]{6}\.[a-z0-9]{16})\b/gi;
const CERTIFICATE_KEY = /certificate[-_]?key\w*["'\s:=,]{1,8}([0-9a-f]{64})\b/i;

/** Extra life for a token, to allow for clock skew and for a later hook that runs before the launch. */
const SPARE_MS = 30 * 60_000;

/** kubeadm's secrets in a machine's bootstrap data. */
interface JoinData {
  hasToken: boolean;
  certificateKey?: string;
  /** Returns the data with its join tokens replaced by `token`. */
  withToken: (token: string) => string;
}

export async function readJoinData(format: BootstrapFormat, data: Buffer): Promise<JoinData> {
  const { contents, repack } = await unpack(format, data);
  const text = contents.map((content) => content.text).join('\n');
  const tokens = [...text.matchAll(TOKEN)].flatMap(([, token]) => token ?? []);
  return {
    hasToken: tokens.length > 0,
    certificateKey: CERTIFICATE_KEY.exec(text)?.[1],
    withToken: (fresh) => repack((piece) => tokens.reduce((edited, old) => edited.replaceAll(old, fresh), piece)),
  };
}

/** The cluster signs its discovery data with the token while the instance boots, and deletes the token when it expires. */
export async function makeJoinToken(adapter: Adapter, { name, within }: HookLaunch): Promise<string> {
  const { core } = adapter.api;
  const [id, secret] = [randomWord(6), randomWord(16)];
  const body = {
    metadata: { name: `bootstrap-token-${id}` },
    type: 'bootstrap.kubernetes.io/token',
    stringData: {
      description: `Made by Millwright for a launch of ${name}`,
      'token-id': id,
      'token-secret': secret,
      expiration: new Date(Date.now() + milliseconds(within) + SPARE_MS).toISOString().replace(/\.\d+/, ''),
      'usage-bootstrap-authentication': 'true',
      'usage-bootstrap-signing': 'true',
      'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token',
    },
  };
  await persist(adapter, () => core.createNamespacedSecret({ namespace: SYSTEM, body }).catch(unlessPresent));
  return `${id}.${secret}`;
}

function randomWord(length: number): string {
  return Array.from({ length }, () => randomInt(36).toString(36)).join('');
}
