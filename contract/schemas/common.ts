import { z } from 'zod';
import { DURATION_PATTERN, parseDuration } from '../core/duration.js';
import { ENGINE_TAG_PREFIX } from '../core/limits.js';

export function objectName(maxLength: number): z.ZodString {
  return z
    .string()
    .max(maxLength, `must be at most ${maxLength} characters`)
    .regex(
      /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/,
      'must be lower-case letters, digits, "-" and ".", and start and end with a letter or digit',
    );
}

export const machineName = objectName(253);

export function awsId(prefix: string): z.ZodString {
  return z.string().regex(new RegExp(`^${prefix}-[0-9a-zA-Z-]+$`), `must be an id that starts with "${prefix}-"`);
}

export function duration(min = '1ms', max = '8760h'): z.ZodString {
  const [shortest = 0, longest = 0] = [parseDuration(min), parseDuration(max)];
  return z
    .string()
    .regex(DURATION_PATTERN, { error: 'must be a duration such as 90s, 10m or 1h30m', abort: true })
    .refine((text) => {
      const ms = parseDuration(text) ?? 0;
      return ms >= shortest && ms <= longest;
    }, `must be between ${min} and ${max}`);
}

export const countOrPercentage = z.union(
  [z.int().nonnegative(), z.string().regex(/^(100|\d{1,2})%$/, { abort: true })],
  {
    error: 'must be a whole number, or a percentage such as "25%"',
  },
);

const tagKey = z
  .string()
  .min(1, 'a tag key cannot be empty')
  .max(128, 'a tag key is at most 128 characters')
  .refine((key) => !/^aws:/i.test(key), 'tag keys that start with "aws:" are reserved by AWS')
  .refine(
    (key) => !key.toLowerCase().startsWith(ENGINE_TAG_PREFIX),
    `tag keys that start with "${ENGINE_TAG_PREFIX}" are reserved by the engine`,
  );

export const tags = z.record(tagKey, z.string().max(256, 'a tag value is at most 256 characters'));

export const sshKeyName = z
  .string()
  .max(255)
  .regex(/^([!-~]([ -~]*[!-~])?)?$/, 'must be ASCII, with no space at either end')
  .describe('An empty string means no key');

export const imageLookupFields = {
  imageLookupFormat: z
    .string()
    .refine(
      (format) => !format.replace(/\{\{\s*\.(BaseOS|K8sVersion)\s*\}\}/g, '').includes('{{'),
      'may use only {{.BaseOS}} and {{.K8sVersion}}',
    )
    .optional()
    .describe("The image's name. Default capa-ami-{{.BaseOS}}-?{{.K8sVersion}}-*"),
  imageLookupOrg: z
    .string()
    .regex(/^(\d{12}|self|amazon|aws-marketplace)$/, 'must be an account id of 12 digits')
    .optional()
    .describe("The image's owner. Default: Cluster API's account"),
  imageLookupBaseOS: z.string().optional().describe('Default ubuntu-24.04'),
};

const filter = z.strictObject({ name: z.string(), values: z.array(z.string()).min(1).max(200) });

const filters = z.array(filter).optional();

export const subnetReference = z.strictObject({ id: awsId('subnet').optional(), filters });
export const securityGroupReference = z.strictObject({ id: awsId('sg').optional(), filters });

export type ResourceReference = z.infer<typeof subnetReference>;
