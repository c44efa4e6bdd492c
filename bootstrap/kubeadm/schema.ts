import { z } from 'zod';
import { DURATION_PATTERN } from '../../contract/core/duration.js';

// The shape of a KubeadmConfigSpec, in v1beta1 and v1beta2 at once. The manifest loader walks these schemas to tell text
// from numbers, so they hold no transforms.

const text = z.string();
const texts = z.array(text);
const flag = z.boolean();
const count = z.int().min(0);
const duration = text.regex(DURATION_PATTERN, 'must be a duration such as 4m30s');
const absolutePath = text.regex(/^\//, 'must be an absolute path');
const joinToken = text.regex(/^[a-z0-9]{6}\.[a-z0-9]{16}$/, 'must be 6 letters or digits, a dot, and 16 more');
const secretReference = z.never('names a Secret, which only the manifest loader can read. Give the value itself');

type Optional<Shape extends z.ZodRawShape> = { [Key in keyof Shape]: z.ZodOptional<Shape[Key]> };

/** An object whose fields are all optional. */
function some<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Optional<Shape>, z.core.$strict> {
  return z.strictObject(shape).partial();
}

const namedValues = z.array(some({ value: text }).extend({ name: text }));
const args = z.union([z.record(text, text), namedValues], 'must be a map, or a list of names and values');
const extraEnvs = z.array(some({ value: text, valueFrom: z.record(text, z.unknown()) }).extend({ name: text }));
const image = { imageRepository: text, imageTag: text };
const typeMeta = { apiVersion: text, kind: text };
const localAPIEndpoint = some({ advertiseAddress: text, bindPort: count.max(65535) });

const volume = some({ readOnly: flag, pathType: text }).extend({ name: text, hostPath: text, mountPath: text });
const component = some({ extraArgs: args, extraEnvs, extraVolumes: z.array(volume) });

const clusterConfiguration = some({
  ...typeMeta,
  apiServer: component.extend(some({ certSANs: texts, timeoutForControlPlane: duration }).shape),
  controllerManager: component,
  scheduler: component,
  etcd: some({
    local: some({ ...image, dataDir: text, extraArgs: args, extraEnvs, serverCertSANs: texts, peerCertSANs: texts }),
    external: z.strictObject({ endpoints: texts, caFile: absolutePath, certFile: absolutePath, keyFile: absolutePath }),
  }),
  dns: some(image),
  certificatesDir: absolutePath,
  imageRepository: text,
  featureGates: z.record(text, flag),
  encryptionAlgorithm: z.enum(['RSA-2048', 'RSA-3072', 'RSA-4096', 'ECDSA-P256', 'ECDSA-P384']),
  certificateValidityPeriodDays: z.int().min(1).max(1095),
  caCertificateValidityPeriodDays: z.int().min(1).max(36500),
  controlPlaneEndpoint: text,
  clusterName: text,
  kubernetesVersion: text,
  networking: some({ podSubnet: text, serviceSubnet: text, dnsDomain: text }),
});

const effect = z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);

const initOrJoin = {
  ...typeMeta,
  nodeRegistration: some({
    name: text,
    criSocket: text,
    taints: z.array(some({ value: text, timeAdded: text }).extend({ key: text, effect })),
    kubeletExtraArgs: args,
    ignorePreflightErrors: texts,
    imagePullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
    imagePullSerial: flag,
  }),
  skipPhases: texts,
  patches: some({ directory: text }),
  timeouts: some({
    controlPlaneComponentHealthCheckSeconds: count,
    kubeletHealthCheckSeconds: count,
    kubernetesAPICallSeconds: count,
    etcdAPICallSeconds: count,
    tlsBootstrapSeconds: count,
    discoverySeconds: count,
  }),
};

const tokenOptions = {
  description: text,
  ttl: duration,
  ttlSeconds: count,
  expires: text,
  usages: texts,
  groups: texts,
};

const kubeConfig = some({
  cluster: some({
    server: text,
    tlsServerName: text,
    insecureSkipTLSVerify: flag,
    certificateAuthorityData: text,
    proxyURL: text,
  }),
  user: some({
    authProvider: some({ config: z.record(text, text) }).extend({ name: text }),
    exec: some({ args: texts, env: namedValues, apiVersion: text, provideClusterInfo: flag }).extend({ command: text }),
  }),
});

const discovery = some({
  bootstrapToken: some({
    token: joinToken,
    apiServerEndpoint: text,
    caCertHashes: texts,
    unsafeSkipCAVerification: flag,
  }),
  file: some({ kubeConfig }).extend({ kubeConfigPath: text }),
  tlsBootstrapToken: joinToken,
  timeout: duration,
});

const file = some({
  owner: text,
  permissions: text.regex(/^(0o?)?[0-7]{3,4}$/, 'must be octal, such as "0640"'),
  append: flag,
  content: text,
  contentFrom: secretReference,
  contentFormat: z.enum(['Raw', 'Template']),
  encoding: z.enum(['base64', 'gzip', 'gzip+base64']),
}).extend({ path: text });

const user = some({
  gecos: text,
  groups: text,
  homeDir: text,
  inactive: flag,
  shell: text,
  passwd: text,
  passwdFrom: secretReference,
  primaryGroup: text,
  lockPassword: flag,
  sudo: text,
  sshAuthorizedKeys: texts,
}).extend({ name: text });

export const PARTITION_CODES: Record<string, string> = {
  Linux: '83',
  LinuxSwap: '82',
  LinuxRAID: 'fd',
  LVM: '8e',
  Fat32: '0c',
  NTFS: '07',
  LinuxExtended: '85',
};

const partitionType = text.refine(
  (type) => Object.hasOwn(PARTITION_CODES, type) || z.guid().safeParse(type).success,
  `must be a GUID, or one of ${Object.keys(PARTITION_CODES).join(', ')}`,
);

const partition = some({
  layout: flag,
  diskLayout: z.array(some({ partitionType }).extend({ percentage: z.int().min(1).max(100) })),
  overwrite: flag,
  tableType: z.enum(['mbr', 'gpt']),
}).extend({ device: text });

const filesystem = some({ label: text, partition: text, overwrite: flag, replaceFS: text, extraOpts: texts }).extend({
  device: text,
  filesystem: text,
});

export const kubeadmSpecSchema = some({
  clusterConfiguration,
  initConfiguration: some({
    ...initOrJoin,
    localAPIEndpoint,
    bootstrapTokens: z.array(some(tokenOptions).extend({ token: joinToken })),
  }),
  joinConfiguration: some({ ...initOrJoin, caCertPath: text, controlPlane: some({ localAPIEndpoint }), discovery }),
  files: z.array(file),
  bootCommands: texts,
  preKubeadmCommands: texts,
  postKubeadmCommands: texts,
  users: z.array(user),
  ntp: some({ enabled: flag, servers: texts }),
  diskSetup: some({ partitions: z.array(partition), filesystems: z.array(filesystem) }),
  mounts: z.array(texts.min(1)),
  verbosity: count,
  format: z.enum(['cloud-config', 'ignition']),
  ignition: some({ containerLinuxConfig: some({ additionalConfig: text, strict: flag }) }),
  useExperimentalRetryJoin: flag,
});

const account = some({ id: count, name: text });
const hash = z.strictObject({ function: z.enum(['sha256', 'sha512']), sum: text });
const remote = some({ compression: z.enum(['gzip']), verification: some({ hash }) }).extend({ url: text });
const dropins = z.array(some({ contents: text }).extend({ name: text }));

/** The part of a Container Linux Config that `additionalConfig` may use. */
export const additionalConfigSchema = some({
  systemd: some({
    units: z.array(some({ enable: flag, enabled: flag, mask: flag, contents: text, dropins }).extend({ name: text })),
  }),
  storage: some({
    files: z.array(
      some({
        filesystem: z.enum(['root']),
        mode: count.max(0o7777),
        overwrite: flag,
        append: flag,
        user: account,
        group: account,
        contents: some({ inline: text, remote }),
      }).extend({ path: absolutePath }),
    ),
  }),
});

export type WrittenSpec = z.infer<typeof kubeadmSpecSchema>;
export type AdditionalConfig = z.infer<typeof additionalConfigSchema>;
