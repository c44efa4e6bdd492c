import { RequestError } from '../contract/failures.js';
import { MAX_BOOTSTRAP_BYTES } from '../contract/limits.js';
import { inflate, isGzip } from '../sealing/gzip.js';
import { checkCloudInit } from './cloud-init-payload.js';
import { readIgnitionVersion } from './ignition-payload.js';
import { decodeText } from './text.js';

/** Bootstrap data that its consumer can read. `data` is secret: keep it out of results, logs and errors. */
export interface Payload {
  format: 'ignition' | 'cloud-init' | 'raw';
  /** UTF-8 with no byte-order mark, and not compressed. */
  data: Buffer;
  /** In full, such as `3.2.0`. */
  ignitionVersion?: string;
  /** It has a part for nodeadm, which reads the user data by itself. */
  holdsNodeConfig?: boolean;
  warnings: string[];
}

/**
 * Refuses data that a machine would reject or, worse, skip. What an editor did to it is undone, with a warning.
 * Data that needs no repair keeps every byte.
 */
export async function readPayload(format: Payload['format'], raw: Buffer): Promise<Payload> {
  return Promise.resolve(checkPayload(format, raw));
}

export function checkPayload(format: Payload['format'], raw: Buffer): Payload {
  if (format === 'raw') return { format, data: raw, warnings: [] };
  const warnings = new Set<string>();
  const warn = (message: string): void => void warnings.add(`bootstrap: ${message}`);

  const text = decodeText(withinLimit(isGzip(raw) ? inflate(raw, 'bootstrap') : raw), { name: 'the data', warn });
  if (text.trim() === '') {
    throw RequestError.at('bootstrap', 'the data is empty. Check that the step that writes it has run');
  }

  if (format === 'ignition') {
    const ignitionVersion = readIgnitionVersion(text);
    return { format, data: withinLimit(Buffer.from(text)), ignitionVersion, warnings: [...warnings] };
  }
  const data = withinLimit(Buffer.from(checkCloudInit(text, { name: 'the data', warn })));
  return { format, data, warnings: [...warnings] };
}

function withinLimit(data: Buffer): Buffer {
  if (data.length > MAX_BOOTSTRAP_BYTES) {
    throw RequestError.at(
      'bootstrap',
      `the data is ${data.length} bytes, and the limit is ${MAX_BOOTSTRAP_BYTES}. ` +
        'Have the machine download its large files instead',
    );
  }
  return data;
}
