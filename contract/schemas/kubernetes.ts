import { z } from 'zod';

const cidr = z.union([z.cidrv4(), z.cidrv6()], { error: 'must be a range of addresses such as 10.244.0.0/16' });

export const kubernetesSchema = z.strictObject({
  endpoint: z
    .string()
    .max(260)
    .regex(/^([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+]):\d{1,5}$/, 'must be HOST:PORT')
    .optional()
    .describe("The API's address. Required for bootstrap data of the format kubeadm"),
  podCIDRs: z.array(cidr).max(2).optional(),
  serviceCIDRs: z.array(cidr).max(2).optional(),
  serviceDomain: z
    .string()
    .regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, 'must be a domain name such as cluster.local')
    .optional(),
  addons: z.string().optional().describe('Sealed JSON, as in addons.json. The library seals it'),
  keys: z.string().optional().describe('Sealed JSON, as in clusterKeys.json. The library seals it'),
});

const pem = z.string().regex(/-----BEGIN [A-Z ]+-----/, 'must be PEM');

const keyPair = z.strictObject({ certificate: pem, key: pem });

/** What `cluster.kubernetes.keys` holds. The names are the suffixes of Cluster API's Secrets. */
export const clusterKeysSchema = z.strictObject({
  ca: keyPair,
  etcd: keyPair.partial({ key: true }).describe('With an external etcd, only the certificate'),
  proxy: keyPair,
  sa: keyPair.describe('Its certificate is a bare public key'),
  'apiserver-etcd-client': keyPair.optional().describe('For an external etcd'),
});

const kubernetesObject = z.looseObject({
  apiVersion: z.string().regex(/^([a-z0-9.-]+\/)?[a-z0-9]+$/, 'must be such as v1 or apps/v1'),
  kind: z.string().min(1),
  metadata: z.looseObject({ name: z.string().min(1), namespace: z.string().nullish() }),
});

/** What `cluster.kubernetes.addons` holds: one entry for each ClusterResourceSet. */
export const addonsSchema = z.array(
  z.strictObject({
    name: z.string(),
    strategy: z.enum(['ApplyOnce', 'Reconcile']).optional().describe('Default ApplyOnce, which leaves what exists'),
    objects: z.array(kubernetesObject).describe('They are applied in this order'),
  }),
);

export type KubernetesSettings = Omit<z.infer<typeof kubernetesSchema>, 'addons' | 'keys'>;
export type ClusterKeys = z.infer<typeof clusterKeysSchema>;
export type Addons = z.infer<typeof addonsSchema>;
export type KubernetesObject = z.infer<typeof kubernetesObject>;
