import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Role } from '../../contract/schemas/requests.js';
import type { BootstrapInput } from '../inputs.js';

/** What the files lack. Where both have a value, the option wins. */
export interface ManifestOptions {
  /** Laid over the files' cluster, member by member. A list replaces the files' list. */
  cluster?: Partial<Cluster>;
  /** For what neither the files nor `cluster` say. */
  defaults?: Partial<Pick<Cluster, 'name' | 'region'>>;
  /** The machines and pools to act on. One that the files do not define is made from their template. Default: all they define. */
  names?: string[];
  /** The AWSMachineTemplate for `names`, when the files hold several. */
  template?: string;
  role?: Role;
  kubernetesVersion?: string;
  /** Take over the instance of each machine whose spec names one. */
  adopt?: boolean;
  /** For the machines and pools that have no data. Without a `format`, the spec or the data decides. */
  bootstrap?: Partial<BootstrapInput>;
  /** By the name of a machine, a pool, a control plane, or a Secret that the files refer to. */
  bootstrapFor?: Record<string, Partial<BootstrapInput>>;
}

export type OptionName =
  | `cluster.${'name' | 'region' | 's3Bucket' | 'subnets'}`
  | 'names'
  | 'template'
  | 'role'
  | 'kubernetesVersion'
  | 'adopt'
  | 'bootstrap'
  | 'bootstrapFor';
