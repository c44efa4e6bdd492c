import type { Params, S3Params } from './call.js';
import { refuseKeysUnfitForMetadata } from './ec2/attributes.js';
import { listOf, structuresOf, tagsOf, tagSpecification } from './params.js';
import { Refusal } from './reply.js';
import type { Exchange } from './world.js';

/** Refuses the invalid calls that AWS refuses and moto accepts. */
export function validate({ call: { service, action }, params, body, world }: Exchange): void {
  if (service === 'ec2') validateEc2(params);
  if (action === 'RunInstances') validateLaunch(params);
  if (service === 's3') validateS3(params as unknown as S3Params);
  if (action === 'PutBucketPolicy') validateBucketPolicy(body.toString(), world.behaviour.missingRoles);
  if (service === 'secretsmanager') validateSecret(params);
  if (action === 'PutParameter') validateParameter(params);
}

function refuseIf(condition: unknown, code: string, message: string): void {
  if (condition) throw new Refusal(code, message);
}

function validateEc2(params: Params): void {
  const filterValues = structuresOf(params, 'Filter').flatMap((filter) => listOf(filter, 'Value'));
  refuseIf(filterValues.length > 200, 'FilterLimitExceeded', 'The maximum number of filter values is 200');
  refuseIf(params['InstanceId.1001'], 'InvalidParameterValue', 'The maximum number of instance IDs is 1000');
  refuseIf(params.ClientToken?.[64], 'InvalidParameterValue', 'The client token is limited to 64 characters');

  for (const tagged of [params, ...structuresOf(params, 'TagSpecification')]) {
    const tags = Object.entries(tagsOf(tagged));
    refuseIf(tags.length > 50, 'TagLimitExceeded', 'The maximum number of tags for a resource has been reached');
    for (const [key, value] of tags) {
      refuseIf(key.startsWith('aws:'), 'InvalidParameterValue', "Tag keys starting with 'aws:' are reserved");
      refuseIf(Array.from(key).length > 128, 'InvalidParameterValue', 'Tag key exceeds the maximum length of 128');
      refuseIf(Array.from(value).length > 256, 'InvalidParameterValue', 'Tag value exceeds the maximum length of 256');
    }
  }
}

function validateLaunch(params: Params): void {
  refuseIf(Number(params.MinCount) > Number(params.MaxCount), 'InvalidParameterValue', 'MinCount exceeds MaxCount');
  const userDataBytes = Buffer.byteLength(params.UserData ?? '', 'base64');
  refuseIf(userDataBytes > 16_384, 'InvalidParameterValue', 'User data is limited to 16384 bytes');

  if (params['MetadataOptions.InstanceMetadataTags'] === 'enabled') {
    refuseKeysUnfitForMetadata(Object.keys(tagsOf(tagSpecification(params, 'instance') ?? {})));
  }

  const interfaces = structuresOf(params, 'NetworkInterface');
  const isFixed = (nic: Params): boolean => Boolean(nic.NetworkInterfaceId ?? nic.PrivateIpAddress);
  refuseIf(
    Number(params.MaxCount) > 1 && [params, ...interfaces].some(isFixed),
    'InvalidParameterCombination',
    'A fixed interface or private address cannot be used to launch more than one instance',
  );
  const createsNoInterface = interfaces.length > 0 && interfaces.every(({ NetworkInterfaceId }) => NetworkInterfaceId);
  refuseIf(
    createsNoInterface && tagSpecification(params, 'network-interface'),
    'InvalidParameterValue',
    'You cannot specify tags for network interfaces if there are no network interfaces being created by the request',
  );
}

function validateS3({ query, headers }: S3Params): void {
  const tags = [...new URLSearchParams(headers['x-amz-tagging']?.toString())];
  refuseIf(tags.length > 10, 'BadRequest', 'Object tags cannot be greater than 10');

  const signedAt = query['X-Amz-Date']?.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:');
  const expiresAt = signedAt ? Date.parse(signedAt) + Number(query['X-Amz-Expires']) * 1000 : Infinity;
  refuseIf(Date.now() > expiresAt, 'AccessDenied', 'Request has expired');
}

function validateSecret({ SecretString = '', SecretBinary = '', Tags = '' }: Params): void {
  const bytes = Buffer.byteLength(SecretString) + Buffer.byteLength(SecretBinary, 'base64');
  refuseIf(bytes > 65_536, 'ValidationException', 'A secret is limited to 65536 bytes');
  refuseIf(Tags.length > 50, 'InvalidParameterException', 'A secret is limited to 50 tags');
}

function validateParameter({ Value = '', Tier = 'Standard', Tags = '', Overwrite }: Params): void {
  const limit = Tier === 'Standard' ? 4096 : 8192;
  refuseIf(Buffer.byteLength(Value) > limit, 'ValidationException', `A parameter is limited to ${limit} bytes`);
  refuseIf(/{{.*}}/s.test(Value), 'ValidationException', 'A parameter cannot contain {{}}');
  refuseIf(Tags.length > 50, 'TooManyTagsError', 'A parameter is limited to 50 tags');
  refuseIf(Tags.length > 0 && Overwrite, 'ValidationException', 'Tags and overwrite cannot be used together');
}

function validateBucketPolicy(policy: string, missingRoles: string[]): void {
  const roles = [...policy.matchAll(/"arn:[\w-]+:iam::\d+:role\/([^"]+)"/g)].map(([, name]) => name);
  const namesMissingRole = missingRoles.some((role) => roles.includes(role));
  refuseIf(namesMissingRole, 'MalformedPolicy', 'Invalid principal in policy');
}
