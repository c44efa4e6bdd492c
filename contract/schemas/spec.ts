import { z } from 'zod';
import { MAX_VOLUMES } from '../core/limits.js';
import { awsId, imageLookupFields, securityGroupReference, sshKeyName, subnetReference, tags } from './common.js';

const enabledOrDisabled = z.enum(['enabled', 'disabled']);

export const instanceType = z.string().regex(/^[a-z0-9-]+\.[a-z0-9-]+$/, 'must be an instance type such as m6i.xlarge');
export const marketType = z.enum(['OnDemand', 'Spot', 'CapacityBlock']);

const volume = z.strictObject({
  deviceName: z.string().optional().describe('Required in nonRootVolumes'),
  size: z.int().min(8, 'must be at least 8 (GiB)').describe('In GiB'),
  type: z.enum(['standard', 'gp2', 'gp3', 'io1', 'io2', 'st1', 'sc1']).optional(),
  iops: z.int().nonnegative().optional().describe('Required for io1 and io2, and allowed for gp3'),
  throughput: z.int().nonnegative().optional().describe('For gp3, from 125 to 2000 MiB/s'),
  encrypted: z.boolean().optional().describe('Default true'),
  encryptionKey: z.string().optional().describe("A KMS key. Default: the snapshot's, or else the account's"),
});

const proxyUrl = z.string().regex(/^https?:\/\/[^\s/]\S*$/, 'must be an http:// or https:// URL');

const ignition = z.strictObject({
  version: z
    .enum(['2.3', '3.0', '3.1', '3.2', '3.3', '3.4', '3.5', '3.6'])
    .optional()
    .describe("Of the small config that points to the data. It must have the data's major version"),
  storageType: z
    .enum(['ClusterObjectStore', 'UnencryptedUserData'])
    .optional()
    .describe("Default ClusterObjectStore, which is the cluster's bucket"),
  proxy: z
    .strictObject({
      httpProxy: proxyUrl.optional(),
      httpsProxy: proxyUrl.optional(),
      noProxy: z
        .array(z.string().regex(/^[\w.*:/[\]-]{1,2048}$/, 'must be one domain, address or CIDR range'))
        .max(64)
        .optional(),
    })
    .optional()
    .describe('Needs version 3.1'),
  tls: z
    .strictObject({
      certificateAuthorities: z
        .array(z.string().regex(/^(https?|tftp|s3|arn|gs|data):/, 'must be an http, tftp, s3, arn, gs or data URL'))
        .max(64)
        .optional(),
    })
    .optional()
    .describe('Needs version 3.1'),
});

const cloudInit = z.strictObject({
  insecureSkipSecretsManager: z
    .boolean()
    .optional()
    .describe('Put the data in the user data, which every process on the instance can read'),
  secureSecretsBackend: z
    .enum(['secrets-manager', 'ssm-parameter-store', 's3'])
    .optional()
    .describe('Where the data waits. Default secrets-manager'),
  secretPrefix: z.string().optional().describe('Ignored, with a warning'),
  secretCount: z.int().optional().describe('Ignored, with a warning'),
});

/** CAPA's v1beta2 AWSMachineSpec. The rules that tie fields together are in `validation/spec-rules.ts`. */
export const specSchema = z.strictObject({
  providerID: z
    .string()
    .regex(/^aws:\/\/.*\/i-[0-9a-zA-Z]+$/, 'must look like aws:///us-west-2a/i-0123456789abcdef0')
    .optional()
    .describe('The instance to adopt'),
  instanceID: awsId('i').optional().describe('The instance to adopt, in place of providerID'),

  ami: z
    .strictObject({
      id: awsId('ami').optional(),
      eksLookupType: z
        .enum(['AmazonLinux', 'AmazonLinuxGPU', 'AmazonLinux2023', 'AmazonLinux2023GPU'])
        .optional()
        .describe("Take EKS's image for the kubernetesVersion"),
    })
    .optional()
    .describe('Default: the newest image that the imageLookup fields match'),
  ...imageLookupFields,
  instanceType: instanceType.optional().describe('Required, unless the request adopts an instance'),
  cpuOptions: z
    .strictObject({
      confidentialCompute: z.enum(['Disabled', 'AMDEncryptedVirtualizationNestedPaging']).optional(),
      nestedVirtualization: enabledOrDisabled.optional(),
    })
    .optional(),
  additionalTags: tags.optional().describe("They win over the cluster's"),
  iamInstanceProfile: z
    .string()
    .regex(
      /^(arn:[a-z-]+:iam::\d{12}:instance-profile\/)?[\w+=,.@/-]+$/,
      'must be the name or ARN of an instance profile, with no wildcard',
    )
    .optional()
    .describe("A name or an ARN. Its role must be able to read the bootstrap data's store"),
  sshKeyName: sshKeyName.optional(),
  instanceMetadataOptions: z
    .strictObject({
      httpEndpoint: enabledOrDisabled.optional().describe('Must stay enabled'),
      httpProtocolIpv6: enabledOrDisabled.optional(),
      httpPutResponseHopLimit: z
        .int()
        .min(1)
        .max(64)
        .optional()
        .describe("Default 1, which lets only pods on the host's network use the instance's role"),
      httpTokens: z.enum(['optional', 'required']).optional().describe('Default required'),
      instanceMetadataTags: enabledOrDisabled.optional().describe('Must stay disabled'),
    })
    .optional(),

  subnet: subnetReference.optional().describe("Default: one of the cluster's subnets"),
  publicIP: z.boolean().optional().describe('Default: the subnet decides'),
  elasticIpPool: z
    .strictObject({
      publicIpv4Pool: awsId('ipv4pool-ec2').optional().describe("A pool of your own, in place of Amazon's"),
      publicIpv4PoolFallbackOrder: z
        .enum(['amazon-pool', 'none'])
        .optional()
        .describe('What to use when that pool is empty'),
    })
    .optional()
    .describe('Gives the machine an Elastic IP, even when empty. Needs publicIP'),
  additionalSecurityGroups: z
    .array(securityGroupReference)
    .optional()
    .describe("Filters add every group that they match in the subnet's VPC"),
  securityGroupOverrides: z
    .strictObject({
      controlplane: awsId('sg').optional(),
      node: awsId('sg').optional(),
      lb: awsId('sg').optional(),
      'node-eks-additional': awsId('sg').optional(),
      'apiserver-lb': awsId('sg').optional(),
      bastion: awsId('sg').optional(),
    })
    .optional()
    .describe("In place of the cluster's groups. bastion and apiserver-lb are ignored"),
  networkInterfaces: z
    .array(awsId('eni'))
    .max(2)
    .optional()
    .describe('Existing interfaces, which outlive the machine. The first decides the subnet'),
  networkInterfaceType: z.enum(['interface', 'efa']).optional(),
  assignPrimaryIPv6: enabledOrDisabled.optional().describe('Default disabled'),
  privateDnsName: z
    .strictObject({
      enableResourceNameDnsAAAARecord: z.boolean().optional(),
      enableResourceNameDnsARecord: z.boolean().optional(),
      hostnameType: z.enum(['ip-name', 'resource-name']).optional(),
    })
    .optional(),

  rootVolume: volume.optional(),
  nonRootVolumes: z.array(volume).max(MAX_VOLUMES).optional().describe('They are deleted with the instance'),

  uncompressedUserData: z.boolean().optional().describe('With false, inline cloud-init data is gzipped'),
  cloudInit: cloudInit.optional(),
  ignition: ignition.optional(),

  marketType: marketType.optional().describe('Default OnDemand'),
  spotMarketOptions: z
    .strictObject({
      maxPrice: z
        .string()
        .regex(/^(\d+(\.\d+)?|\.\d+)$/, 'must be a price such as "0.25"')
        .optional(),
    })
    .optional()
    .describe('Implies the marketType Spot, even when empty'),
  capacityReservationId: awsId('cr').optional().describe('Required for the marketType CapacityBlock'),
  capacityReservationPreference: z.enum(['None', 'CapacityReservationsOnly', 'Open']).optional(),
  placementGroupName: z.string().max(255).optional().describe('The group must exist'),
  placementGroupPartition: z.int().min(1).max(7).optional(),
  tenancy: z.enum(['default', 'dedicated', 'host']).optional(),
  hostID: awsId('h').optional().describe('With the tenancy host: an existing host'),
  hostAffinity: z.enum(['default', 'host']).optional(),
  dynamicHostAllocation: z
    .strictObject({ tags: tags.optional() })
    .optional()
    .describe('With the tenancy host: allocate a host, and release it once the instance has ended'),
});

/** How an instance is launched. The fields are those of CAPA's `AWSMachineSpec`. */
export type MachineSpec = z.infer<typeof specSchema>;
export type Volume = z.infer<typeof volume>;
