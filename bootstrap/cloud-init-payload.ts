import { isAscii } from 'node:buffer';
import { gzipSync } from 'node:zlib';
import { MAX_BOOTSTRAP_BYTES } from '../contract/core/limits.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { prepareDocument, DOCUMENT_TYPES, typeFromHeader } from './documents.js';
import { parseMime, type Part, withHeader, writeMime } from './mime.js';
import { readText, refusal, type Subject } from './text.js';

/** MIME types whose content cloud-init looks at to find the real type. */
const UNTYPED = new Set(['text/plain', 'text/x-not-multipart']);
const GZIP_TYPE = /^application\/(x-)?(gzip|gunzip|compress)/;
const NODE_CONFIG_TYPE = 'application/node.eks.aws';

/** cloud-init takes data for MIME only if it finds `MIME-Version` within this many bytes. */
const MIME_VERSION_WITHIN_BYTES = 4096;

const NO_HEADER =
  'has no header that cloud-init knows, so the machine would ignore it. Start it with "#cloud-config", "#!" or ' +
  '"## template: jinja". For Talos, Bottlerocket, Windows or a bare NodeConfig, set bootstrap.format to "raw"';

interface PreparedData {
  text: string;
  holdsNodeConfig?: boolean;
}

/** Returns `text` in a form that cloud-init will act on, or refuses it. */
export async function prepareCloudInit(text: string, subject: Subject): Promise<PreparedData> {
  const type = typeFromHeader(text);
  if (type) {
    const document = prepareDocument(type, text, subject);
    const content = Buffer.from(document);
    // cloud-init also reads a document that only mentions `MIME-Version` as MIME, and garbles what is not ASCII.
    if (!readsAsMime(document) || isAscii(content)) return { text: document };
    const headers = withHeader([], 'MIME-Version', '1.0');
    return { text: writeMime(inBase64({ headers, type, content, encoded: false, parts: [] }, subject)) };
  }

  const source = text.trimStart();
  const message = await parseMime(source, subject);
  if (!message.headers.some(({ key }) => key === 'content-type' || key === 'mime-version')) {
    const isIgnition = source.startsWith('{') && source.includes('"ignition"');
    throw refusal(
      subject,
      isIgnition ? 'looks like an Ignition config. Set bootstrap.format to "ignition"' : NO_HEADER,
    );
  }
  if (!readsAsMime(source)) {
    throw refusal(
      subject,
      'is MIME with no MIME-Version header, so the machine would ignore it. Add "MIME-Version: 1.0"',
    );
  }
  if (source !== text) subject.warn(`${subject.name} began with white space, which was removed`);
  return prepareMime(message, source, subject);
}

function readsAsMime(text: string): boolean {
  return /mime-version:/i.test(Buffer.from(text).toString('latin1', 0, MIME_VERSION_WITHIN_BYTES));
}

/** Checks and repairs each part. The message keeps every byte unless a part was repaired. */
function prepareMime(message: Part, source: string, whole: Subject): PreparedData {
  const usableTypes = new Set<string>();
  let contentBytes = 0;
  let headersEnd = 0;

  function preparePart(part: Part, position: number[]): Part {
    const subject = position.length === 0 ? whole : { ...whole, name: `MIME part ${position.join('.')}` };
    warnOfNoBlankLine(part, subject);
    if (part.boundary !== undefined) {
      const parts = part.parts.map((inner, index) => preparePart(inner, [...position, index + 1]));
      return parts.every((inner, index) => inner === part.parts[index]) ? part : { ...part, parts };
    }
    if (part.headers.length === 0 && part.content.length === 0) return part;

    // Any other type is for a handler that the image or the message brings.
    if (!GZIP_TYPE.test(part.type) && !UNTYPED.has(part.type) && !DOCUMENT_TYPES.has(part.type)) {
      usableTypes.add(part.type);
      return part;
    }

    const content = readContent(part, subject);
    contentBytes += content.length;
    if (contentBytes > MAX_BOOTSTRAP_BYTES) {
      throw refusal(whole, `inflates past ${MAX_BOOTSTRAP_BYTES} bytes. Have the machine download its large files`);
    }

    const document = readText(content, subject);
    const type = effectiveType(part.type, document, subject);
    if (type === undefined) {
      subject.warn(`${subject.name} has no header that cloud-init knows, and will be ignored`);
      return part;
    }
    usableTypes.add(type);
    return withContent(part, content, Buffer.from(prepareDocument(type, document, subject)), subject);
  }

  /** The parser hides a missing blank line after the headers, so the source is searched for it. */
  function warnOfNoBlankLine({ headers, content }: Part, { name, warn }: Subject): void {
    for (const line of headers.flatMap((header) => header.line.split('\n'))) {
      headersEnd = source.indexOf(line, headersEnd) + line.length;
    }
    if (headers.length > 0 && content.length > 0 && !/^\r*\n\r*\n/.test(source.slice(headersEnd))) {
      warn(`${name} has no blank line after its headers. cloud-init reads it, but nodeadm may not: add one`);
    }
  }

  const checked = preparePart(message, []);
  if (usableTypes.size === 0) {
    throw refusal(whole, "is MIME with no part that cloud-init would use. Check its boundary and each part's type");
  }
  return {
    text: checked === message ? source : writeMime(checked),
    holdsNodeConfig: usableTypes.has(NODE_CONFIG_TYPE) || undefined,
  };
}

function readContent({ type, content }: Part, subject: Subject): Buffer {
  if (!GZIP_TYPE.test(type)) return content;
  if (!isGzip(content)) throw refusal(subject, 'has a gzip type but is not gzip. Correct its Content-Type');
  return inflate(content, 'bootstrap');
}

function effectiveType(declared: string, document: string, subject: Subject): string | undefined {
  const found = typeFromHeader(document);
  if (!DOCUMENT_TYPES.has(declared)) return found;
  // Some tools label every part a shell script, so cloud-init lets a header overrule that one type.
  if (declared === 'text/x-shellscript') return found ?? declared;
  if (found === 'text/jinja2' && declared !== found) {
    subject.warn(`${subject.name} is a template that will not be rendered, because its type is not ${found}`);
    return found;
  }
  return declared;
}

/** The part with `checked` in place of `original`, or the same object if it can stay as it is. */
function withContent(part: Part, original: Buffer, checked: Buffer, subject: Subject): Part {
  const compressed = GZIP_TYPE.test(part.type);
  if (!isAscii(checked) && (compressed || !part.encoded)) {
    const headers = compressed ? withHeader(part.headers, 'Content-Type', 'text/plain') : part.headers;
    return inBase64({ ...part, headers, content: checked }, subject);
  }
  return checked.equals(original) ? part : { ...part, content: compressed ? gzipSync(checked) : checked };
}

/** cloud-init garbles text that is not ASCII in a plain or gzipped MIME part, and skips such a cloud-config. */
function inBase64(part: Part, subject: Subject): Part {
  subject.warn(`${subject.name} is not ASCII, and was put in base64 so that cloud-init does not garble it`);
  return { ...part, encoded: true };
}
