import { isUtf8 } from 'node:buffer';
import { decodeText } from '../../bootstrap/text.js';
import { fileError } from './problems.js';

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
