import { unescape } from 'node:querystring';
import { gzipSync } from 'node:zlib';
import { type Document, isMap, isSeq, parseDocument, type Range, type YAMLMap } from 'yaml';
import type { BootstrapFormat } from '../contract/schemas/requests.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { typeFromHeader } from './documents.js';
import { parseMime, type Part, writeMime } from './mime.js';
import { type Subject, subjectFor } from './text.js';
import { relaxedTokens } from './yaml-tokens.js';

// Takes bootstrap data apart into its commands and files, whatever their encoding, and puts it together again.

export interface Content {
  text: string;
  /** Where the text is written on the machine. Text with no path is run. */
  path?: string;
}

type Edit = (text: string) => string;

interface Unpacked {
  contents: Content[];
  /** The same data with `edit` applied to all its text. */
  repack: (edit: Edit) => string;
}

/** For data that `readPayload` has accepted. What cannot be taken apart counts as one script. */
export async function unpack(format: BootstrapFormat, data: Buffer): Promise<Unpacked> {
  const text = inflatedText(data);
  try {
    const isIgnition = format === 'ignition' || /^\s*\{/.test(text);
    return isIgnition ? unpackIgnition(text) : await unpackCloudInit(text, subjectFor('the data'));
  } catch {
    return asScript(text);
  }
}

function asScript(text: string): Unpacked {
  return { contents: [{ text }], repack: (edit) => edit(text) };
}

async function unpackCloudInit(text: string, subject: Subject): Promise<Unpacked> {
  if (typeFromHeader(text) || !/^mime-version:/im.test(text)) return unpackDocument(text, '', subject);
  const message = await parseMime(text, subject);
  const leavesOf = (part: Part): Part[] => (part.boundary === undefined ? [part] : part.parts.flatMap(leavesOf));
  const leaves = leavesOf(message).map((part) => ({
    part,
    isZipped: isGzip(part.content),
    ...unpackDocument(inflatedText(part.content), part.type, subject),
  }));
  return {
    contents: leaves.flatMap(({ contents }) => contents),
    repack(edit) {
      for (const { part, isZipped, repack } of leaves) part.content = encode(repack(edit), isZipped);
      return writeMime(message);
    },
  };
}

function unpackDocument(text: string, mimeType: string, { budget }: Subject): Unpacked {
  const type = typeFromHeader(text.replace(/^## template:.*\n/i, '')) ?? mimeType;
  if (type !== 'text/cloud-config' || !relaxedTokens(text, budget)) return asScript(text);
  // A template is not valid YAML until it is rendered. Filler of the same length keeps every position.
  const yaml = text.replace(/\{\{.{0,200}?\}\}|\{%.{0,200}?%\}/g, (tag) =>
    (tag[1] === '{' ? 'x' : ' ').repeat(tag.length),
  );
  const document = parseDocument(yaml, { version: '1.1', uniqueKeys: false, prettyErrors: false });
  if (document.errors.length > 0) return asScript(text);

  const { bootcmd, runcmd } = document.toJS() as Partial<Record<string, (string | string[])[]>>;
  const commands = [bootcmd ?? [], runcmd ?? []].flat().map((command) => ({ text: [command].flat().join(' ') }));
  const list = document.get('write_files');
  const files = (isSeq(list) ? list.items : []).filter(isMap).map((file) => writtenFile(file, document));
  return {
    contents: [...commands, ...files.map(({ path, text }) => ({ path, text }))],
    repack: (edit) => edit(files.reduceRight((whole, file) => reencode(whole, file, edit), text)),
  };
}

interface WrittenFile extends Required<Content> {
  /** Set if the cloud-config holds the file's content in base64. */
  encoded?: { range: Range; isZipped: boolean };
}

function writtenFile(file: YAMLMap, document: Document): WrittenFile {
  const fields = file.toJS(document) as { path?: string; encoding?: string; content?: unknown };
  const { path = '', encoding = '', content = '' } = fields;
  const isBinary = content instanceof Uint8Array;
  const range = file.get('content', true)?.range;
  if (!range || (!isBinary && !/b(ase)?64/i.test(encoding))) return { path, text: String(content) };
  const bytes = isBinary ? Buffer.from(content) : Buffer.from(String(content), 'base64');
  return { path, text: inflatedText(bytes), encoded: { range, isZipped: isGzip(bytes) } };
}

function reencode(whole: string, { text, encoded }: WrittenFile, edit: Edit): string {
  const edited = edit(text);
  if (!encoded || edited === text) return whole;
  const [start, end] = encoded.range;
  const base64 = encode(edited, encoded.isZipped).toString('base64');
  // A block scalar's range includes its last line end.
  return `${whole.slice(0, start)}"${base64}"${whole[end - 1] === '\n' ? '\n' : ''}${whole.slice(end)}`;
}

interface IgnitionResource {
  source?: string;
  compression?: string;
  verification?: unknown;
}

interface IgnitionUnit {
  name: string;
  enabled?: boolean;
  enable?: boolean;
  contents?: string;
  dropins?: { contents?: string }[];
}

interface IgnitionConfig {
  systemd?: { units?: IgnitionUnit[] };
  storage?: { files?: { path: string; contents?: IgnitionResource; append?: IgnitionResource[] | boolean }[] };
}

function unpackIgnition(text: string): Unpacked {
  const config = JSON.parse(text) as IgnitionConfig;
  const units = (config.systemd?.units ?? []).flatMap(({ name, enabled, enable, contents = '', dropins = [] }) => [
    (enabled ?? enable) ? { text: `${name}\n${contents}` } : { text: contents, path: name },
    ...dropins.map((dropin) => ({ text: dropin.contents ?? '' })),
  ]);
  const files = (config.storage?.files ?? []).flatMap(({ path, contents, append }) =>
    [contents ?? [], Array.isArray(append) ? append : []]
      .flat()
      .map((resource) => ({ path, resource, text: readDataUrl(resource) })),
  );
  return {
    contents: [...units, ...files.map(({ path, text }) => ({ path, text }))],
    repack(edit) {
      for (const { resource, text } of files.filter(({ text }) => edit(text) !== text)) {
        const source = `data:;base64,${Buffer.from(edit(text)).toString('base64')}`;
        Object.assign(resource, { source, compression: undefined, verification: undefined });
      }
      return edit(JSON.stringify(config));
    },
  };
}

function readDataUrl({ source = '' }: IgnitionResource): string {
  const [, parameters = '', body = ''] = /^data:([^,]*),(.*)$/s.exec(source) ?? [];
  return parameters.endsWith(';base64') ? inflatedText(Buffer.from(unescape(body), 'base64')) : unescape(body);
}

function inflatedText(bytes: Buffer): string {
  return (isGzip(bytes) ? inflate(bytes, 'bootstrap') : bytes).toString();
}

function encode(text: string, isZipped: boolean): Buffer {
  return isZipped ? gzipSync(text) : Buffer.from(text);
}
