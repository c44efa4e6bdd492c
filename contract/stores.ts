import type { BootstrapFormat } from './schemas/requests.js';
import type { MachineSpec } from './schemas/spec.js';

export type SecretStore = 'secrets-manager' | 'ssm-parameter-store';

export type Store = 's3' | SecretStore;

/** Where the spec sends bootstrap data. `inline` is the instance's own user data. */
export function storeFor(format: BootstrapFormat, spec: MachineSpec): Store | 'inline' {
  if (format === 'raw') return 'inline';
  if (format === 'ignition') return spec.ignition?.storageType === 'UnencryptedUserData' ? 'inline' : 's3';
  if (spec.cloudInit?.insecureSkipSecretsManager) return 'inline';
  return spec.cloudInit?.secureSecretsBackend ?? 'secrets-manager';
}
