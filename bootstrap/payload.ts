import { RequestError } from '../contract/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/limits.js';
import type { BootstrapFormat } from '../contract/schemas/requests.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { checkCloudInit } from './cloud-init-payload.js';
import { readIgnitionVersion } from './ignition-payload.js';
import { readText, refuse, type Subject, subjectFor } from './text.js';

/** Bootstrap data that its consumer can read. `data` is secret: keep it out of results, logs and errors. */
export interface Payload {
  format: BootstrapFormat;
  /** Raw data is as it came. Any other is UTF-8 with no byte-order mark, and not compressed. */
  data: Buffer;
  /** In full, such as `3.2.0`. */
  ignitionVersion?: string;
  /** It has a part for nodeadm, which reads the user data by itself. */
  holdsNodeConfig?: boolean;
  warnings: string[];
}

const EMPTY = 'is empty. Check that the step that writes it has run';

/**
 * Refuses data that a machine would reject or, worse, skip. What an editor did to it is undone, with a warning.
 * Data that needs no repair keeps every byte. It throws nothing but a `RequestError`.
 */
export async function readPayload(format: BootstrapFormat, bytes: Buffer): Promise<Payload> {
  const warnings = new Set<string>();
  const subject = subjectFor('the data', (message) => void warnings.add(`bootstrap: ${message}`));
  try {
    const checked = await check(format, bytes, subject);
    return { format, ...checked, data: withinLimit(checked.data, subject), warnings: [...warnings] };
  } catch (error) {
    if (error instanceof RequestError) throw error;
    // The same data would fail again, and a parser's error can quote it.
    throw refuse(subject, `could not be checked as ${format}. Simplify it, or report this as a bug`);
  }
}

async function check(
  format: BootstrapFormat,
  bytes: Buffer,
  subject: Subject,
): Promise<Omit<Payload, 'format' | 'warnings'>> {
  if (bytes.length === 0) throw refuse(subject, EMPTY);
  if (format === 'raw') return { data: bytes };

  const original = readText(withinLimit(isGzip(bytes) ? inflate(bytes, 'bootstrap') : bytes, subject), subject);
  if (original.trim() === '') throw refuse(subject, EMPTY);
  if (format === 'ignition') return { data: Buffer.from(original), ignitionVersion: readIgnitionVersion(original) };

  const { text, holdsNodeConfig } = await checkCloudInit(original, subject);
  return { data: Buffer.from(text), holdsNodeConfig };
}

function withinLimit(data: Buffer, subject: Subject): Buffer {
  if (data.length > MAX_BOOTSTRAP_BYTES) {
    const advice = 'Have the machine download its large files instead';
    throw refuse(subject, `is ${data.length} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES}. ${advice}`);
  }
  return data;
}
