import { Context } from '@temporalio/activity';
import type { Check } from '../../contract/schemas/results.js';
import { AwsError, failureFor, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { keepTrying, type RetryLimit } from '../runtime/waiting.js';

/** In the order of a report. Callers read these names: add to them, and change none. */
const CHECK_NAMES = [
  'credentials',
  'seal-key',
  'search-attributes',
  'aws',
  'read-permission',
  'image',
  'architecture',
  'subnet',
  'security-group',
  'instance-profile',
  'key-pair',
  'instance-type',
  'load-balancer',
  'bootstrap-data',
  'adoption',
  'launch-permission',
  'address-permission',
  'terminate-permission',
  'update-permission',
  'diagnosis-permission',
  'store',
  'client-token',
  'token-with-other-parameters',
  'token-after-termination',
  'tag-search',
  'unknown-id-in-filter',
  'unknown-id-in-terminate',
  'repeated-terminate',
] as const;

export type CheckName = (typeof CHECK_NAMES)[number];

/** `value` is for the checks that follow. With no `detail`, the report gets no row. */
export interface Verdict<T = never> {
  outcome: Check['outcome'];
  detail?: string;
  value?: T;
}

const verdict =
  (outcome: Check['outcome']) =>
  <T = never>(detail: string | undefined, value?: T): Verdict<T> => ({ outcome, detail, value });

export const ok = verdict('ok');
export const warning = verdict('warning');
export const failed = verdict('failed');
export const skipped = verdict('skipped');

/** Someone is waiting for the answer, so an error that may pass gets only a moment to do so. */
export function briefly(): RetryLimit {
  return { deadline: Date.now() + 5000, maxErrors: 3 };
}

/** The error and its fix. */
export function explain(error: unknown): string {
  if (!(error instanceof AwsError)) return (error as Error).message;
  // A credential helper's error can quote its output, so only the code is repeated.
  if (error.errorClass === 'credentials') {
    if (error.isRefusedKey) return failureFor(error.asDenial()).message;
    return `${error.action}: ${error.code}. The worker's AWS credentials are missing, expired or invalid: renew them.`;
  }
  if (error.errorClass === 'throttled') return `${error.message}. AWS is throttling: try again in a minute.`;
  if (!error.mayPass) return failureFor(error).message;
  return `${error.message}. AWS did not answer: check the region's name, and the worker's network and endpoint settings.`;
}

/** For a call that the engine makes itself, whose denial is a finding and not a failure to look. */
export function ifDenied(judge: typeof failed, consequence = ''): (error: unknown) => Verdict {
  return (error) => {
    if (!isAws(error, 'denied')) throw error;
    return judge(`${consequence}${explain(error)}`);
  };
}

/** Collects checks, so that one which fails stops none of the others. */
export class Checklist {
  private readonly entries = new Map<string, { name: CheckName; subject: string; result: Promise<Verdict<unknown>> }>();

  constructor(readonly engine: Engine) {}

  /** Looks once for each name and `key`, however many machines ask. Returns the verdict's value. */
  async check<T>(
    name: CheckName,
    subject: string,
    look: () => Verdict<T> | Promise<Verdict<T>>,
    key: unknown = subject,
  ): Promise<T | undefined> {
    const id = JSON.stringify([name, key]);
    const entry = this.entries.get(id) ?? { name, subject, result: this.judge(look) };
    this.entries.set(id, entry);
    return (await entry.result).value as T | undefined;
  }

  count(name: CheckName): number {
    return [...this.entries.values()].filter((entry) => entry.name === name).length;
  }

  async results(): Promise<Check[]> {
    const entries = [...this.entries.values()].sort(
      (a, b) => CHECK_NAMES.indexOf(a.name) - CHECK_NAMES.indexOf(b.name) || a.subject.localeCompare(b.subject),
    );
    const rows = entries.map(async ({ name, subject, result }) => {
      const { outcome, detail } = await result;
      return detail === undefined ? [] : [{ name, outcome, detail: subject ? `${subject}: ${detail}` : detail }];
    });
    return (await Promise.all(rows)).flat();
  }

  private async judge<T>(look: () => Verdict<T> | Promise<Verdict<T>>): Promise<Verdict<T>> {
    try {
      return await keepTrying(this.engine, briefly(), async () => look());
    } catch (error) {
      Context.current().cancellationSignal.throwIfAborted();
      return isAws(error, 'denied', 'throttled')
        ? skipped(`could not look. ${explain(error)}`)
        : failed(explain(error));
    }
  }
}

/** What each check of AWS works with. */
export interface Inspection {
  list: Checklist;
  aws: Aws;
}
