import { RequestError } from '../contract/core/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/core/limits.js';
import type { BootstrapFormat } from '../contract/schemas/requests.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { prepareCloudInit } from './cloud-init-payload.js';
import { readIgnitionVersion } from './ignition-payload.js';
import { readText, refusal, type Subject, subjectFor } from './text.js';

/** Bootstrap data that its consumer can read. `data` is secret: keep it out of results, logs and errors. */
export interface Payload {
  format: BootstrapFormat;
  /** Raw data is unchanged. Other data is uncompressed UTF-8 with no byte-order mark. */
  data: Buffer;
  /** The config's full version, such as `3.2.0`. */
  ignitionVersion?: string;
  /** The data has a MIME part for nodeadm, which reads the instance's user data by itself. */
  holdsNodeConfig?: boolean;
  warnings: string[];
}

const EMPTY = 'is empty. Check that the step that writes it has run';

/**
 * Refuses data that a machine would reject or silently skip, and repairs what an editor did to it, with a warning. Data
 * that needs no repair keeps every byte. Every failure is a `RequestError`.
 */
export async function readPayload(
  format: BootstrapFormat,
  bytes: Buffer,
  restore?: Subject['restore'],
): Promise<Payload> {
  const warnings = new Set<string>();
  const subject = { ...subjectFor('the data', (message) => void warnings.add(`bootstrap: ${message}`)), restore };
  try {
    const checked = await prepare(format, bytes, subject);
    return { format, ...checked, data: withinLimit(checked.data, subject), warnings: [...warnings] };
  } catch (error) {
    if (error instanceof RequestError) throw error;
    // A retry would fail again, and the parser's error may quote the data, so this becomes a refusal.
    throw refusal(subject, `could not be checked as ${format}. Simplify it, or report this as a bug`);
  }
}

type Prepared = Omit<Payload, 'format' | 'warnings'>;

async function prepare(format: BootstrapFormat, bytes: Buffer, subject: Subject): Promise<Prepared> {
  if (bytes.length === 0) throw refusal(subject, EMPTY);
  if (format === 'raw') return { data: bytes };

  const original = readText(withinLimit(isGzip(bytes) ? inflate(bytes, 'bootstrap') : bytes, subject), subject);
  if (original.trim() === '') throw refusal(subject, EMPTY);
  if (format === 'ignition') return { data: Buffer.from(original), ignitionVersion: readIgnitionVersion(original) };

  const { text, holdsNodeConfig } = await prepareCloudInit(original, subject);
  return { data: Buffer.from(text), holdsNodeConfig };
}

function withinLimit(data: Buffer, subject: Subject): Buffer {
  if (data.length > MAX_BOOTSTRAP_BYTES) {
    const advice = 'Have the machine download its large files instead';
    throw refusal(subject, `is ${data.length} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES}. ${advice}`);
  }
  return data;
}
