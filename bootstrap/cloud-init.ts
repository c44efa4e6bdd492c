import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { SecretStore } from '../contract/bootstrap.js';

export interface FetcherOptions {
  store: SecretStore;
  /** Chunk `i` is named `${prefix}/${i}`. */
  prefix: string;
  count: number;
  /** The data before gzip. Only its digest goes into the user data. */
  data: Buffer;
  region: string;
  /** The store's URL, as the machine reaches it. */
  endpoint: string;
  /** Other instances read the same chunks, so the fetcher leaves them in the store. */
  shared?: boolean;
}

const FETCHER = readFileSync(new URL('./fetcher.py', import.meta.url), 'utf8');

/**
 * The Ec2Kubernetes datasource runs boothooks early, and its older version then fails without this file. The file holds
 * no settings, because the datasource copies it to a place that all can read. The script ends in a blank line, because
 * the datasource puts a "#" before a boothook's last character.
 */
const BOOTHOOK = `#!/bin/sh
file=/etc/secret-userdata.txt
[ -e $file ] || printf '## template: jinja\\n#cloud-config\\n{}\\n' >$file || true

`;

/** The boundary is fixed, because a retried launch must send the same bytes. One line of JSON cannot contain it. */
const BOUNDARY = 'millwright';

/** User data that has cloud-init fetch the real data from a store: the fetcher, then its settings as a part for it. */
export function fetcherUserData({ data, ...settings }: FetcherOptions): Buffer {
  const sha256 = createHash('sha256').update(data).digest('hex');
  const lines = [
    'MIME-Version: 1.0',
    `Content-Type: multipart/mixed; boundary="${BOUNDARY}"`,
    '',
    `--${BOUNDARY}`,
    'Content-Type: text/cloud-boothook',
    '',
    BOOTHOOK,
    `--${BOUNDARY}`,
    'Content-Type: text/part-handler',
    '',
    FETCHER,
    `--${BOUNDARY}`,
    'Content-Type: text/x-millwright-settings',
    '',
    asciiJson({ ...settings, sha256 }),
    `--${BOUNDARY}--`,
    '',
  ];
  return Buffer.from(lines.join('\n'));
}

/** cloud-init caches what this exact header includes, so a later boot does not need the URL. */
export function includeOnceUserData(url: string): Buffer {
  return Buffer.from(`#include-once\n${url}\n`);
}

/** cloud-init garbles a MIME part that is not ASCII. */
function asciiJson(value: object): string {
  return JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
