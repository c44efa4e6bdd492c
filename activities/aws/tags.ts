import type { Filter } from '@aws-sdk/client-ec2';
import type { Tags } from '../../contract/core/ec2.js';

export function toTagList(tags: Tags): { Key: string; Value: string }[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export function fromTagList(list: { Key?: string; Value?: string }[] = []): Tags {
  return Object.fromEntries(list.map(({ Key = '', Value = '' }) => [Key, Value]));
}

const PORTABLE_TAG_TEXT = /^[\p{L}\p{N} _.:/=+@-]*$/u;

/** Drops the tags that only EC2 accepts. S3, Secrets Manager and Parameter Store refuse most punctuation. */
export function portableTags(tags: Tags): Tags {
  return Object.fromEntries(Object.entries(tags).filter((tag) => tag.every((text) => PORTABLE_TAG_TEXT.test(text))));
}

/** Escapes `*` and `?`, which EC2 reads as wildcards in a filter. */
export function literal(text: string): string {
  return text.replace(/[\\*?]/g, '\\$&');
}

export function tagFilter(key: string, ...values: string[]): Filter {
  return { Name: `tag:${key}`, Values: values.map(literal) };
}
