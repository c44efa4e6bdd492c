import { isUtf8 } from 'node:buffer';
import { decodeText } from '../../contract/encoding.js';
import { fileError } from './problems.js';

/** A file's text as the parser wants it, whichever way an editor or a shell saved it. */
export function decode(file: string, bytes: Buffer): string {
  const { encoding, text } = decodeText(bytes);
  if (text === undefined || text.includes('\0')) {
    const line = text === undefined && encoding === 'utf-8' ? firstLineNotUtf8(bytes) : undefined;
    throw fileError(file, 'is neither UTF-8 nor UTF-16 text. Save it as UTF-8', line);
  }
  // Files that were joined together each bring a byte-order mark of their own.
  return text.replace(/\r{1,2}\n|\r/g, '\n').replace(/^\uFEFF+/gm, '');
}

function firstLineNotUtf8(bytes: Buffer): number {
  const lines = bytes.toString('latin1').split('\n');
  return lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1'))) + 1;
}
