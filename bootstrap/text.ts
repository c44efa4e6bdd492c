import { encodingOf } from '../contract/encoding.js';
import { RequestError } from '../contract/failures.js';

/** What is being checked: the whole data, or one MIME part of it. */
export interface Subject {
  /** Opens a sentence, as in `the data` or `MIME part 2`. */
  name: string;
  warn: (message: string) => void;
}

export function refuse(subject: Subject, problem: string): RequestError {
  return RequestError.at('bootstrap', `${subject.name} ${problem}`);
}

/** Joining files can leave a mark behind a blank line. */
const BYTE_ORDER_MARKS = /^\s*\uFEFF/;

/** Reads UTF-8, or the UTF-16 that Windows PowerShell writes, and drops a byte-order mark. */
export function decodeText(bytes: Buffer, subject: Subject): string {
  const encoding = encodingOf(bytes);
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw refuse(subject, 'is not UTF-8 text. Save it as UTF-8, with any binary content in base64');
  }

  if (encoding !== 'utf-8') {
    subject.warn(`${subject.name} was converted from UTF-16 to UTF-8`);
  } else if (BYTE_ORDER_MARKS.test(text)) {
    subject.warn(`${subject.name} began with a byte-order mark, which was removed`);
  }
  return text.replace(BYTE_ORDER_MARKS, '');
}

/** The first line decides. In a file with Unix line ends, a carriage return is there on purpose. */
export function withUnixLineEnds(text: string, subject: Subject): string {
  const firstLineEnd = /[\r\n]+/.exec(text.trimStart())?.[0] ?? '';
  if (!firstLineEnd.startsWith('\r')) return text;
  const isCrlf = firstLineEnd.includes('\n');
  subject.warn(`${subject.name} had ${isCrlf ? 'CRLF' : 'CR'} line ends, which were changed to LF`);
  return text.replace(isCrlf ? /(?<!\r)\r+\n/g : /\r\n?/g, '\n');
}
