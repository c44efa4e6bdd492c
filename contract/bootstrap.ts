import { isObject } from './core/objects.js';
import type { Bootstrap, BootstrapFormat, UserDataFormat } from './schemas/requests.js';
import type { MachineSpec } from './schemas/spec.js';

/** The fields of a request that hold bootstrap data. */
export const DATA_FIELDS = ['bootstrap', 'joinBootstrap'] as const;

/** A `bootstrap` or a `joinBootstrap`, which is `holder[field]`. */
interface DataField {
  holder: Record<string, unknown>;
  field: string;
  data: Record<string, unknown>;
  path: string;
}

/** All the bootstrap data of a request, which need not be valid: at its top, and in each machine and pool. */
export function dataFieldsIn(request: unknown, prefix = ''): DataField[] {
  if (!isObject(request)) return [];
  const own = DATA_FIELDS.flatMap((field) =>
    isObject(request[field]) ? { holder: request, field, data: request[field], path: prefix + field } : [],
  );
  const ofEntries = (prefix ? [] : ['machines', 'pools']).flatMap((list) =>
    Array.isArray(request[list])
      ? request[list].flatMap((entry, index) => dataFieldsIn(entry, `${list}[${index}].`))
      : [],
  );
  return [...own, ...ofEntries];
}

/** The ways in which a field can give its data. */
export const DATA_SOURCES = ['text', 'sealed', 's3Uri', 'insecureText'];

export type SecretStore = 'secrets-manager' | 'ssm-parameter-store';

export type Store = 's3' | SecretStore;

/** `text` is refused in new requests, and is still on record for older ones. */
export function plainTextOf({ text = '', insecureText = '' }: Bootstrap): string {
  return text + insecureText;
}

/** As in CAPA, kubeadm data becomes Ignition for a spec that has `ignition`. So does data of no known format. */
export function userDataFormatOf(format: BootstrapFormat | undefined, { ignition }: MachineSpec): UserDataFormat {
  return format && format !== 'kubeadm' ? format : ignition ? 'ignition' : 'cloud-init';
}

/** Where the spec sends bootstrap data. `inline` is the instance's own user data. */
export function storeFor(given: BootstrapFormat | undefined, spec: MachineSpec): Store | 'inline' {
  const format = userDataFormatOf(given, spec);
  if (format === 'raw') return 'inline';
  if (format === 'ignition') return spec.ignition?.storageType === 'UnencryptedUserData' ? 'inline' : 's3';
  if (spec.cloudInit?.insecureSkipSecretsManager) return 'inline';
  return spec.cloudInit?.secureSecretsBackend ?? 'secrets-manager';
}

/** A master whose spec has chosen another way for its data is taken to be in an account that shuns Secrets Manager. */
export function keepsKeysInSecretsManager(spec: MachineSpec): boolean {
  return storeFor('cloud-init', spec) === 'secrets-manager';
}

/** What bootstrap data does about the cluster. `chooses`: it holds both commands, and picks one as it runs. */
export interface ClusterStart {
  effect: 'starts' | 'chooses' | 'joins';
  /** In our own words, since the data's are secret. */
  command: string;
}
