import { isUtf8 } from 'node:buffer';
import { getBOMEncoding } from 'whatwg-encoding';
import { RequestError } from '../contract/core/failures.js';
import type { YamlBudget } from './yaml-tokens.js';

/** What is being checked: the whole data, or one MIME part of it. */
export interface Subject {
  /** Opens a sentence, as in `the data` or `MIME part 2`. */
  name: string;
  warn: (message: string) => void;
  /** Shared by all the parts of one payload. */
  budget: YamlBudget;
  /** Applied to the bytes of each document before they are decoded. */
  restore?: (bytes: Buffer) => Buffer;
}

/** About a second of parsing, or some 20,000 lines of settings. The content of a written file costs little. */
const MAX_YAML_TOKENS = 150_000;

export function subjectFor(name: string, warn: Subject['warn'] = () => undefined): Subject {
  return { name, warn, budget: { yamlTokens: MAX_YAML_TOKENS } };
}

export function refusal(subject: Subject, problem: string): RequestError {
  return RequestError.at('bootstrap', `${subject.name} ${problem}`);
}

/**
 * Decodes UTF-8, or the encoding that a byte-order mark names, and keeps the mark. Returns nothing for invalid bytes,
 * which the library's own `decode` would silently replace.
 */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** Joining files can leave a byte-order mark behind a blank line. */
const LEADING_MARK = /^\s*\uFEFF/;

/** Returns the text without its byte-order mark, or refuses the bytes. */
export function readText(given: Buffer, subject: Subject): string {
  const bytes = subject.restore?.(given) ?? given;
  const text = decodeText(bytes);
  // UTF-16 with no mark can be valid UTF-8, but one byte of its first character is zero.
  if (text === undefined || text.startsWith('\0') !== text.startsWith('\0', 1)) {
    const advice = 'Save it as UTF-8, with any binary content in base64, or set bootstrap.format to "raw"';
    throw refusal(subject, `is not UTF-8 text. ${advice}`);
  }
  if (!isUtf8(bytes)) subject.warn(`${subject.name} was converted from UTF-16 to UTF-8`);
  else if (LEADING_MARK.test(text)) subject.warn(`${subject.name} began with a byte-order mark, which was removed`);
  return text.replace(LEADING_MARK, '');
}
