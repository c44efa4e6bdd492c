import { isAscii } from 'node:buffer';
import { gzipSync } from 'node:zlib';
import { MAX_BOOTSTRAP_BYTES } from '../contract/limits.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { checkCloudConfig, checkCloudConfigArchive } from './cloud-config.js';
import {
  contentType,
  decodeBody,
  type Entity,
  mapParts,
  parseEntity,
  withBase64Body,
  withContentType,
  withPlainBody,
} from './mime.js';
import { decodeText, refuse, type Subject, withUnixLineEnds } from './text.js';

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

const KNOWN_TYPES = new Set<string>([
  ...TYPE_BY_HEADER.map(([, type]) => type),
  'text/x-shellscript-per-boot',
  'text/x-shellscript-per-instance',
  'text/x-shellscript-per-once',
]);

/** MIME types whose content cloud-init looks at to find the real type. */
const UNTYPED = new Set(['text/plain', 'text/x-not-multipart']);
const GZIP_TYPE = /^application\/(x-)?(gzip|gunzip|compress)/;

/** cloud-init takes data for MIME only if it finds that header this early. */
const MIME_VERSION_WITHIN_BYTES = 4096;
const MAX_MIME_DEPTH = 10;
const MAX_MIME_PARTS = 1000;

const ADD_A_HEADER = 'Start it with "#cloud-config", "#!" or "## template: jinja"';

/** Returns `text` in a form that cloud-init will act on, or refuses it. */
export function checkCloudInit(text: string, subject: Subject): string {
  const type = typeFromHeader(text);
  if (type) {
    const document = checkDocument(type, text, subject);
    // A document that only mentions the header is read as MIME too.
    if (!readsAsMime(document) || isAscii(Buffer.from(document))) return document;
    return protectFromGarbling(parseEntity('MIME-Version: 1.0\n'), Buffer.from(document), subject);
  }

  const message = text.trimStart();
  if (!/^(content-type|mime-version):/im.test(parseEntity(message).head)) {
    throw refuse(
      subject,
      message.startsWith('{') && message.includes('"ignition"')
        ? 'looks like an Ignition config. Set bootstrap.format to "ignition"'
        : `has no header that cloud-init knows, so the machine would ignore it. ${ADD_A_HEADER}`,
    );
  }
  if (!readsAsMime(message)) {
    throw refuse(
      subject,
      'is MIME with no MIME-Version header, so the machine would ignore it. Add "MIME-Version: 1.0"',
    );
  }
  if (message !== text) subject.warn(`${subject.name} began with white space, which was removed`);
  return checkMime(message, subject);
}

function readsAsMime(text: string): boolean {
  return /mime-version:/i.test(Buffer.from(text).toString('latin1', 0, MIME_VERSION_WITHIN_BYTES));
}

function typeFromHeader(text: string): string | undefined {
  const start = text.trimStart().slice(0, 32).toLowerCase();
  return TYPE_BY_HEADER.find(([header]) => start.startsWith(header))?.[1];
}

function checkDocument(type: string, original: string, subject: Subject): string {
  const text = withUnixLineEnds(original, subject);
  if (type === 'text/cloud-config') checkCloudConfig(text, subject);
  if (type === 'text/cloud-config-archive') checkCloudConfigArchive(text, subject);

  // cloud-init looks past white space for these headers, but the kernel and the template engine do not.
  if (/^\s+(#!|## template:)/i.test(text)) {
    subject.warn(`${subject.name} began with white space, which was removed`);
    return text.trimStart();
  }
  return text;
}

function checkMime(message: string, whole: Subject): string {
  let parts = 0;
  let usableParts = 0;
  let contentBytes = 0;

  function checkEntity(text: string, position: number[]): string {
    const subject = position.length === 0 ? whole : { ...whole, name: `MIME part ${position.join('.')}` };
    const entity = parseEntity(text);
    const declared = contentType(entity);
    if (declared.startsWith('multipart/')) {
      if (position.length >= MAX_MIME_DEPTH) throw refuse(subject, 'is nested too deep. Flatten the message');
      return mapParts(entity, (part, index) => checkEntity(part, [...position, index + 1]));
    }

    parts += 1;
    if (parts > MAX_MIME_PARTS) throw refuse(whole, `has over ${MAX_MIME_PARTS} MIME parts. Merge some of them`);

    const compressed = GZIP_TYPE.test(declared);
    // Any other type is for a handler that the image or the message brings.
    if (!compressed && !UNTYPED.has(declared) && !KNOWN_TYPES.has(declared)) {
      usableParts += 1;
      return text;
    }

    const content = readContent(entity, compressed, subject);
    contentBytes += content.length;
    if (contentBytes > MAX_BOOTSTRAP_BYTES) {
      throw refuse(whole, `inflates past ${MAX_BOOTSTRAP_BYTES} bytes. Have the machine download its large files`);
    }

    const document = decodeText(content, subject);
    const type = effectiveType(declared, document, subject);
    if (type === undefined) {
      subject.warn(`${subject.name} has no header that cloud-init knows, and will be ignored`);
      return text;
    }
    usableParts += 1;

    return withContent(entity, content, Buffer.from(checkDocument(type, document, subject)), subject);
  }

  const checked = checkEntity(message, []);
  if (usableParts === 0) {
    throw refuse(whole, "is MIME with no part that cloud-init would use. Check its boundary and each part's type");
  }
  return checked;
}

function readContent(entity: Entity, compressed: boolean, subject: Subject): Buffer {
  const body = decodeBody(entity);
  if (!compressed) return body;
  if (!isGzip(body)) throw refuse(subject, 'has a gzip type but is not gzip. Correct its Content-Type');
  return inflate(body, 'bootstrap');
}

function effectiveType(declared: string, document: string, subject: Subject): string | undefined {
  const found = typeFromHeader(document);
  if (!KNOWN_TYPES.has(declared)) return found;
  // Some tools label every part a shell script, so cloud-init lets a header overrule that one type.
  if (declared === 'text/x-shellscript') return found ?? declared;
  if (found === 'text/jinja2' && declared !== found) {
    subject.warn(`${subject.name} is a template that will not be rendered, because its type is not ${found}`);
    return found;
  }
  return declared;
}

/** The part's text with `checked` in place of `original`, in the encoding that it had if that will do. */
function withContent(entity: Entity, original: Buffer, checked: Buffer, subject: Subject): string {
  const compressed = GZIP_TYPE.test(contentType(entity));
  if (!isAscii(checked) && (compressed || !isAscii(Buffer.from(entity.body)))) {
    return protectFromGarbling(compressed ? withContentType(entity, 'text/plain') : entity, checked, subject);
  }
  if (checked.equals(original)) return entity.head + entity.body;
  if (original.equals(Buffer.from(entity.body))) return withPlainBody(entity, checked.toString());
  return withBase64Body(entity, compressed ? gzipSync(checked) : checked);
}

/** In a plain or gzipped MIME part, cloud-init garbles what is not ASCII, and then skips a cloud-config for it. */
function protectFromGarbling(entity: Entity, content: Buffer, subject: Subject): string {
  subject.warn(`${subject.name} is not ASCII, and was put in base64 so that cloud-init does not garble it`);
  return withBase64Body(entity, content);
}
