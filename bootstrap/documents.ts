import { checkCloudConfig, checkCloudConfigArchive } from './cloud-config.js';
import type { Subject } from './text.js';

/** How cloud-init tells what a document is. A header comes before any that it starts with. */
const TYPE_BY_HEADER = [
  ['#cloud-config-archive', 'text/cloud-config-archive'],
  ['#cloud-config-jsonp', 'text/cloud-config-jsonp'],
  ['#cloud-config', 'text/cloud-config'],
  ['#cloud-boothook', 'text/cloud-boothook'],
  ['#include-once', 'text/x-include-once-url'],
  ['#include', 'text/x-include-url'],
  ['#part-handler', 'text/part-handler'],
  ['## template: jinja', 'text/jinja2'],
  ['#!', 'text/x-shellscript'],
] as const;

export const DOCUMENT_TYPES = new Set<string>([
  ...TYPE_BY_HEADER.map(([, type]) => type),
  'text/x-shellscript-per-boot',
  'text/x-shellscript-per-instance',
  'text/x-shellscript-per-once',
]);

export function typeFromHeader(text: string): string | undefined {
  const start = text.trimStart().slice(0, 32).toLowerCase();
  return TYPE_BY_HEADER.find(([header]) => start.startsWith(header))?.[1];
}

/** Checks and repairs one document for cloud-init: the whole data, or the content of a MIME part. */
export function checkDocument(type: string, original: string, subject: Subject): string {
  const joined = withUnixLineEnds(original, subject);
  const text = /cloud-config|jinja2/.test(type) ? withoutSeams(joined, subject) : joined;
  if (type === 'text/cloud-config') checkCloudConfig(text, subject, text !== joined);
  if (type === 'text/cloud-config-archive') checkCloudConfigArchive(text, subject);

  // cloud-init looks past white space for these headers, but the kernel and the template engine do not.
  if (/^\s+(#!|## template:)/i.test(text)) {
    subject.warn(`${subject.name} began with white space, which was removed`);
    return text.trimStart();
  }
  return text;
}

/** The first line decides. In a file with Unix line ends, a carriage return is there on purpose. */
function withUnixLineEnds(text: string, subject: Subject): string {
  const firstLineEnd = /[\r\n]+/.exec(text.trimStart())?.[0] ?? '';
  if (!firstLineEnd.startsWith('\r')) return text;
  const isCrlf = firstLineEnd.includes('\n');
  subject.warn(`${subject.name} had ${isCrlf ? 'CRLF' : 'CR'} line ends, which were changed to LF`);
  return text.replace(isCrlf ? /(?<!\r)\r+\n/g : /\r\n?/g, '\n');
}

/**
 * Joining two Windows files leaves the second's byte-order mark, which YAML takes for part of the key after it.
 * An indented mark is a value's own, and stays.
 */
function withoutSeams(text: string, subject: Subject): string {
  const mended = text.replace(/^\uFEFF+/gm, '').replace(/(?<=\S)\uFEFF(?=#cloud-config\s)/g, '\n');
  if (mended !== text) subject.warn(`${subject.name} had a byte-order mark where files were joined, which was removed`);
  return mended;
}
