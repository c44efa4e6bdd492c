import type { BootstrapFormat } from './schemas/requests.js';
import type { MachineSpec } from './schemas/spec.js';

/** The fields of a request that hold bootstrap data. */
export const DATA_FIELDS = ['bootstrap', 'joinBootstrap'] as const;

/** The ways in which one of them can give it. */
export const DATA_SOURCES = ['text', 'sealed', 's3Uri', 'insecureText'];

export type SecretStore = 'secrets-manager' | 'ssm-parameter-store';

export type Store = 's3' | SecretStore;

/** Where the spec sends bootstrap data. `inline` is the instance's own user data. */
export function storeFor(format: BootstrapFormat, spec: MachineSpec): Store | 'inline' {
  if (format === 'raw') return 'inline';
  if (format === 'ignition') return spec.ignition?.storageType === 'UnencryptedUserData' ? 'inline' : 's3';
  if (spec.cloudInit?.insecureSkipSecretsManager) return 'inline';
  return spec.cloudInit?.secureSecretsBackend ?? 'secrets-manager';
}

/** What bootstrap data does about the cluster. `chooses`: it holds both commands, and picks one as it runs. */
export interface ClusterStart {
  effect: 'starts' | 'chooses' | 'joins';
  /** In our own words, since the data's are secret. */
  command: string;
}
