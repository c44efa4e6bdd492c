import { z } from 'zod';
import { MAX_VOLUMES } from '../core/limits.js';
import { awsId, imageLookupFields, securityGroupReference, sshKeyName, subnetReference, tags } from './common.js';

const enabledOrDisabled = z.enum(['enabled', 'disabled']);

export const instanceType = z.string().regex(/^[a-z0-9-]+\.[a-z0-9-]+$/, 'must be an instance type such as m6i.xlarge');
export const marketType = z.enum(['OnDemand', 'Spot', 'CapacityBlock']);

const volume = z.strictObject({
  deviceName: z.string().optional(),
  size: z.int().min(8, 'must be at least 8 (GiB)'),
  type: z.enum(['standard', 'gp2', 'gp3', 'io1', 'io2', 'st1', 'sc1']).optional(),
  iops: z.int().nonnegative().optional(),
  throughput: z.int().nonnegative().optional(),
  encrypted: z.boolean().optional(),
  encryptionKey: z.string().optional(),
});

const proxyUrl = z.string().regex(/^https?:\/\/[^\s/]\S*$/, 'must be an http:// or https:// URL');

const ignition = z.strictObject({
  version: z.enum(['2.3', '3.0', '3.1', '3.2', '3.3', '3.4', '3.5', '3.6']).optional(),
  storageType: z.enum(['ClusterObjectStore', 'UnencryptedUserData']).optional(),
  proxy: z
    .strictObject({
      httpProxy: proxyUrl.optional(),
      httpsProxy: proxyUrl.optional(),
      noProxy: z
        .array(z.string().regex(/^[\w.*:/[\]-]{1,2048}$/, 'must be one domain, address or CIDR range'))
        .max(64)
        .optional(),
    })
    .optional(),
  tls: z
    .strictObject({
      certificateAuthorities: z
        .array(z.string().regex(/^(https?|tftp|s3|arn|gs|data):/, 'must be an http, tftp, s3, arn, gs or data URL'))
        .max(64)
        .optional(),
    })
    .optional(),
});

const cloudInit = z.strictObject({
  insecureSkipSecretsManager: z.boolean().optional(),
  secureSecretsBackend: z.enum(['secrets-manager', 'ssm-parameter-store', 's3']).optional(),
  secretPrefix: z.string().optional().describe('Ignored, with a warning'),
  secretCount: z.int().optional().describe('Ignored, with a warning'),
});

/** CAPA's v1beta2 AWSMachineSpec. The rules that tie fields together are in `validation/spec-rules.ts`. */
export const specSchema = z.strictObject({
  providerID: z
    .string()
    .regex(/^aws:\/\/.*\/i-[0-9a-zA-Z]+$/, 'must look like aws:///us-west-2a/i-0123456789abcdef0')
    .optional(),
  instanceID: awsId('i').optional(),

  ami: z
    .strictObject({
      id: awsId('ami').optional(),
      eksLookupType: z.enum(['AmazonLinux', 'AmazonLinuxGPU', 'AmazonLinux2023', 'AmazonLinux2023GPU']).optional(),
    })
    .optional(),
  ...imageLookupFields,
  instanceType: instanceType.optional().describe('Required, unless the request adopts an instance'),
  cpuOptions: z
    .strictObject({
      confidentialCompute: z.enum(['Disabled', 'AMDEncryptedVirtualizationNestedPaging']).optional(),
      nestedVirtualization: enabledOrDisabled.optional(),
    })
    .optional(),
  additionalTags: tags.optional(),
  iamInstanceProfile: z
    .string()
    .regex(
      /^(arn:[a-z-]+:iam::\d{12}:instance-profile\/)?[\w+=,.@/-]+$/,
      'must be the name or ARN of an instance profile, with no wildcard',
    )
    .optional(),
  sshKeyName: sshKeyName.optional(),
  instanceMetadataOptions: z
    .strictObject({
      httpEndpoint: enabledOrDisabled.optional(),
      httpProtocolIpv6: enabledOrDisabled.optional(),
      httpPutResponseHopLimit: z.int().min(1).max(64).optional(),
      httpTokens: z.enum(['optional', 'required']).optional(),
      instanceMetadataTags: enabledOrDisabled.optional(),
    })
    .optional(),

  subnet: subnetReference.optional(),
  publicIP: z.boolean().optional(),
  elasticIpPool: z
    .strictObject({
      publicIpv4Pool: awsId('ipv4pool-ec2').optional(),
      publicIpv4PoolFallbackOrder: z.enum(['amazon-pool', 'none']).optional(),
    })
    .optional(),
  additionalSecurityGroups: z.array(securityGroupReference).optional(),
  securityGroupOverrides: z
    .strictObject({
      controlplane: awsId('sg').optional(),
      node: awsId('sg').optional(),
      lb: awsId('sg').optional(),
      'node-eks-additional': awsId('sg').optional(),
      'apiserver-lb': awsId('sg').optional(),
      bastion: awsId('sg').optional(),
    })
    .optional(),
  networkInterfaces: z.array(awsId('eni')).max(2).optional(),
  networkInterfaceType: z.enum(['interface', 'efa']).optional(),
  assignPrimaryIPv6: enabledOrDisabled.optional(),
  privateDnsName: z
    .strictObject({
      enableResourceNameDnsAAAARecord: z.boolean().optional(),
      enableResourceNameDnsARecord: z.boolean().optional(),
      hostnameType: z.enum(['ip-name', 'resource-name']).optional(),
    })
    .optional(),

  rootVolume: volume.optional(),
  nonRootVolumes: z.array(volume).max(MAX_VOLUMES).optional(),

  uncompressedUserData: z.boolean().optional(),
  cloudInit: cloudInit.optional(),
  ignition: ignition.optional(),

  marketType: marketType.optional(),
  spotMarketOptions: z
    .strictObject({
      maxPrice: z
        .string()
        .regex(/^(\d+(\.\d+)?|\.\d+)$/, 'must be a price such as "0.25"')
        .optional(),
    })
    .optional(),
  capacityReservationId: awsId('cr').optional(),
  capacityReservationPreference: z.enum(['None', 'CapacityReservationsOnly', 'Open']).optional(),
  placementGroupName: z.string().max(255).optional(),
  placementGroupPartition: z.int().min(1).max(7).optional(),
  tenancy: z.enum(['default', 'dedicated', 'host']).optional(),
  hostID: awsId('h').optional(),
  hostAffinity: z.enum(['default', 'host']).optional(),
  dynamicHostAllocation: z.strictObject({ tags: tags.optional() }).optional(),
});

/** How an instance is launched. The fields are those of CAPA's `AWSMachineSpec`. */
export type MachineSpec = z.infer<typeof specSchema>;
export type Volume = z.infer<typeof volume>;
