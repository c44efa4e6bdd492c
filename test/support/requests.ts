import { randomBytes } from 'node:crypto';
import { IMAGE } from './account.js';

export const ignition = (marker = 'hello') =>
  JSON.stringify({
    ignition: { version: '3.2.0' },
    storage: { files: [{ path: '/etc/marker', contents: { source: `data:,${marker}` } }] },
  });

export const cloudConfig = (marker = 'hello') => `#cloud-config\nruncmd:\n  - echo ${marker}\n`;

/** Text that gzip cannot shrink by more than a quarter. */
export const noise = (length: number) => randomBytes(length).toString('base64url').slice(0, length);

/** Each row of the table of bootstrap stores: its format, the spec that selects it and what it stores. */
export const STORES = {
  'ignition-s3': { format: 'ignition', spec: {}, stores: 'object' },
  'ignition-inline': { format: 'ignition', spec: { ignition: { storageType: 'UnencryptedUserData' } } },
  'secrets-manager': { format: 'cloud-init', spec: {}, stores: 'secret' },
  'parameter-store': {
    format: 'cloud-init',
    spec: { cloudInit: { secureSecretsBackend: 'ssm-parameter-store' } },
    stores: 'parameter',
  },
  'cloud-init-s3': { format: 'cloud-init', spec: { cloudInit: { secureSecretsBackend: 's3' } }, stores: 'object' },
  'cloud-init-inline': { format: 'cloud-init', spec: { cloudInit: { insecureSkipSecretsManager: true } } },
};

/** A `MachineRequest` less its cluster. `spec` and `bootstrap` are merged into defaults. */
export function machine({ store = 'ignition-s3', marker = 'hello', spec = {}, bootstrap = {}, ...rest } = {}) {
  const { format, spec: storeSpec } = STORES[store];
  const text = format === 'ignition' ? ignition(marker) : cloudConfig(marker);
  return {
    name: 'm0',
    role: 'node',
    spec: { instanceType: 'm5.large', ami: { id: IMAGE }, iamInstanceProfile: 'nodes', ...storeSpec, ...spec },
    bootstrap: { format, text, ...bootstrap },
    ...rest,
  };
}

export const request = (cluster, options = {}) => ({ cluster, ...machine(options) });

/** The request as a client that cannot seal must send it, with each `text` as `insecureText`. */
export const unsealed = (input) =>
  input && JSON.parse(JSON.stringify(input).replace(/(?<!\\)"text":/g, '"insecureText":'));
