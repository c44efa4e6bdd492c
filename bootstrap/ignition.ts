import { createHash } from 'node:crypto';
import { RequestError } from '../contract/core/failures.js';
import type { Payload } from './payload.js';

interface IgnitionPointerOptions {
  payload: Payload;
  /** Where the machine finds the payload: a presigned URL, or `s3://bucket/key`. */
  source: string;
  /** The pointer's version as the spec writes it, such as `3.4`. Default: the payload's own version. */
  version?: string;
  proxy?: { httpProxy?: string; httpsProxy?: string; noProxy?: string[] };
  tls?: { certificateAuthorities?: string[] };
}

const VERSION_PATH = 'spec.ignition.version';
const POINTER_VERSION = /^(2\.3|3\.[0-6])$/;

const FIRST_WITH_AUTHORITIES = '2.2.0';
const FIRST_WITH_MERGE = '3.0.0';
const FIRST_WITH_PROXY = '3.1.0';

/** A small config that has Ignition fetch the payload from `source` and check its hash. */
export function ignitionPointer({ payload, source, version: wanted, proxy, tls }: IgnitionPointerOptions): Buffer {
  const version = pointerVersion(payload, wanted);
  const reference = {
    source,
    verification: { hash: `sha512-${createHash('sha512').update(payload.data).digest('hex')}` },
  };
  const ignition = {
    version,
    // Ignition 3 accepts `append`, but then delivers nothing.
    config: { [isAtLeast(version, FIRST_WITH_MERGE) ? 'merge' : 'append']: [reference] },
    proxy: proxySection(version, proxy),
    security: securitySection(version, tls),
  };
  return Buffer.from(JSON.stringify({ ignition }));
}

function pointerVersion({ ignitionVersion }: Payload, wanted: string | undefined): string {
  if (ignitionVersion === undefined) throw new TypeError('An Ignition pointer needs an Ignition payload');
  if (wanted === undefined) return ignitionVersion;
  if (!POINTER_VERSION.test(wanted)) throw RequestError.at(VERSION_PATH, 'must be "2.3", or "3.0" to "3.6"');
  if (wanted[0] !== ignitionVersion[0]) {
    throw RequestError.at(
      VERSION_PATH,
      `is ${wanted}, but the config is version ${ignitionVersion}, and Ignition does not mix major versions. ` +
        "Leave it out to use the config's own",
    );
  }
  return `${wanted}.0`;
}

function proxySection(version: string, proxy: IgnitionPointerOptions['proxy'] = {}): object | undefined {
  const section = {
    httpProxy: proxy.httpProxy || undefined,
    httpsProxy: proxy.httpsProxy || undefined,
    noProxy: proxy.noProxy?.length ? proxy.noProxy : undefined,
  };
  if (Object.values(section).every((value) => value === undefined)) return undefined;
  requireVersion(version, FIRST_WITH_PROXY, 'spec.ignition.proxy');
  return section;
}

function securitySection(version: string, tls: IgnitionPointerOptions['tls']): object | undefined {
  // Ignition fails the boot on a repeated entry.
  const sources = [...new Set(tls?.certificateAuthorities)];
  if (sources.length === 0) return undefined;
  requireVersion(version, FIRST_WITH_AUTHORITIES, 'spec.ignition.tls');
  return { tls: { certificateAuthorities: sources.map((source) => ({ source })) } };
}

function requireVersion(version: string, first: string, path: string): void {
  if (isAtLeast(version, first)) return;
  const problem = `needs Ignition spec ${first} or later, and ${version} would ignore it`;
  throw RequestError.at(path, `${problem}. Raise ${VERSION_PATH}, or remove it`);
}

function isAtLeast(version: string, first: string): boolean {
  return version.localeCompare(first, 'en', { numeric: true }) >= 0;
}
