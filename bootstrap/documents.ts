import { validateCloudConfig, validateCloudConfigArchive } from './cloud-config.js';
import type { Subject } from './text.js';

/** The headers by which cloud-init tells a document's type. The first match counts, so longer headers come first. */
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
export function prepareDocument(type: string, original: string, subject: Subject): string {
  const joined = withUnixLineEnds(original, subject);
  const text = /cloud-config|jinja2/.test(type) ? withoutInnerMarks(joined, subject) : joined;
  if (type === 'text/cloud-config') validateCloudConfig(text, subject, text !== joined);
  if (type === 'text/cloud-config-archive') validateCloudConfigArchive(text, subject);

  // cloud-init looks past white space for these headers, but the kernel and the template engine do not.
  if (/^\s+(#!|## template:)/i.test(text)) {
    subject.warn(`${subject.name} began with white space, which was removed`);
    return text.trimStart();
  }
  return text;
}

/** Converts the line ends if the first line ends in CR or CRLF. Otherwise a carriage return is there on purpose. */
function withUnixLineEnds(text: string, subject: Subject): string {
  const firstLineEnd = /[\r\n]+/.exec(text.trimStart())?.[0] ?? '';
  if (!firstLineEnd.startsWith('\r')) return text;
  const isCrlf = firstLineEnd.includes('\n');
  subject.warn(`${subject.name} had ${isCrlf ? 'CRLF' : 'CR'} line ends, which were changed to LF`);
  return text.replace(isCrlf ? /(?<!\r)\r+\n/g : /\r\n?/g, '\n');
}

/**
 * Removes the byte-order mark that joining two Windows files leaves, which YAML takes for part of the next key. An
 * indented mark belongs to a value, and stays.
 */
function withoutInnerMarks(text: string, subject: Subject): string {
  const mended = text.replace(/^\uFEFF+/gm, '').replace(/(?<=\S)\uFEFF(?=#cloud-config\s)/g, '\n');
  if (mended !== text) subject.warn(`${subject.name} had a byte-order mark where files were joined, which was removed`);
  return mended;
}
