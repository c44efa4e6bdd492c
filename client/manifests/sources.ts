import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { decodeText } from '../../bootstrap/text.js';
import { inMiB, MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES } from './limits.js';
import { fileError, ManifestError } from './problems.js';

/** A file, a folder, `-` for standard input, or what a file would hold. */
export type ManifestSource = string | { file: string; content: string | Uint8Array };

interface SourceFile {
  file: string;
  bytes: Buffer;
  /** Found in a folder, where files that are not manifests are to be expected. */
  found: boolean;
}

const STANDARD_INPUT = '-';
const MANIFEST_NAME = /\.(ya?ml|json)$/i;
const KUSTOMIZATION = /^(kustomization\.ya?ml|Kustomization)$/;

/** Reads each file once, however many sources lead to it. */
export async function readSources(sources: readonly ManifestSource[]): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  const seen = new Set<string>();
  let totalBytes = 0;

  function add(file: string, bytes: Buffer, found: boolean): void {
    totalBytes += bytes.length;
    if (bytes.length > MAX_FILE_BYTES) throw tooLarge(file, MAX_FILE_BYTES);
    if (totalBytes > MAX_TOTAL_BYTES) throw fileError(file, `takes the files past ${inMiB(MAX_TOTAL_BYTES)} in all`);
    if (files.push({ file, bytes, found }) > MAX_FILES)
      throw fileError(file, `is past the limit of ${MAX_FILES} files`);
  }

  async function visit(path: string, found: boolean): Promise<void> {
    const stats = await stat(path).catch(() => undefined);
    if (KUSTOMIZATION.test(basename(path)) && !stats?.isDirectory()) throw unbuilt(path);
    if (found && !stats?.isDirectory() && !MANIFEST_NAME.test(path)) return;
    // Reading a named pipe that lies in a folder could wait for ever.
    if (found && stats && !stats.isDirectory() && !stats.isFile()) throw fileError(path, 'is not a regular file');
    // A pipe, as from `<(command)`, has no real path.
    const identity = await realpath(path).catch(() => path);
    if (seen.has(identity)) return;
    seen.add(identity);

    if (path === STANDARD_INPUT || !stats?.isDirectory()) {
      add(nameOfSource(path), await readAtMost(path, MAX_FILE_BYTES), found);
      return;
    }
    const names = await readdir(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
    for (const name of names.filter(isVisible).sort(new Intl.Collator('en', { numeric: true }).compare)) {
      await visit(join(path, name), true);
    }
  }

  for (const source of sources) {
    if (typeof source === 'string') await visit(source, false);
    else add(source.file, Buffer.from(source.content), false);
  }
  return files;
}

/** Reads a file or standard input, and gives up as soon as it passes `limit`. */
export async function readAtMost(path: string, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    const stream: AsyncIterable<Buffer> = path === STANDARD_INPUT ? process.stdin : createReadStream(path);
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > limit) throw tooLarge(nameOfSource(path), limit);
      chunks.push(chunk);
    }
  } catch (error) {
    throw error instanceof ManifestError ? error : unreadable(nameOfSource(path), error);
  }
  return Buffer.concat(chunks);
}

function isVisible(name: string): boolean {
  return !name.startsWith('.') && name !== 'node_modules';
}

export function nameOfSource(source: ManifestSource): string {
  if (typeof source !== 'string') return source.file;
  return source === STANDARD_INPUT ? '<stdin>' : source;
}

/** A kustomization is refused: unbuilt, its files would lack its patches, names and other resources. */
function unbuilt(kustomization: string): ManifestError {
  const command = `kustomize build ${dirname(kustomization)}`;
  return fileError(kustomization, `is a kustomization, which is not built. Pipe \`${command}\` to -f - instead`);
}

function tooLarge(file: string, limit: number): ManifestError {
  return fileError(file, `is larger than the limit of ${inMiB(limit)}`);
}

function unreadable(file: string, error: unknown): ManifestError {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return fileError(file, `cannot be read: ${getSystemErrorMap().get(errno)?.[1] ?? message}`);
}

/** Returns a file's text with Unix line ends and no byte-order marks, or refuses the file. */
export function fileText(file: string, bytes: Buffer): string {
  const text = decodeText(bytes);
  if (text === undefined || text.includes('\0')) {
    const message = 'is neither UTF-8 nor UTF-16 with a byte-order mark. Save it as UTF-8';
    // Lines mean nothing in a file with zero bytes, which is binary or UTF-16.
    throw fileError(file, message, bytes.includes(0) ? undefined : firstLineNotUtf8(bytes));
  }
  // Files that were joined together each bring a byte-order mark of their own.
  return text.replace(/\r{1,2}\n|\r/g, '\n').replace(/^\uFEFF+/gm, '');
}

function firstLineNotUtf8(bytes: Buffer): number {
  const lines = bytes.toString('latin1').split('\n');
  return lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1'))) + 1;
}
