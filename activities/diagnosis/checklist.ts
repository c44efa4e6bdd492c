import { Context } from '@temporalio/activity';
import { uniqueBy } from '../../contract/core/lists.js';
import type { Check } from '../../contract/schemas/results.js';
import { AwsError, failureFor, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { keepTrying } from '../runtime/waiting.js';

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
  'stored-data',
  'adoption',
  'launch-permission',
  'address-permission',
  'terminate-permission',
  'stop-permission',
  'update-permission',
  'diagnosis-permission',
  'store',
  'snapshots',
  'client-token',
  'token-with-other-parameters',
  'token-after-termination',
  'tag-search',
  'unknown-id-in-filter',
  'unknown-id-in-terminate',
  'repeated-terminate',
] as const;

export type CheckName = (typeof CHECK_NAMES)[number];

/** A check's outcome. `value` is passed on to later checks. Without a `detail`, the report gets no row. */
export interface CheckResult<T = never> {
  outcome: Check['outcome'];
  detail?: string;
  value?: T;
}

const resultWith =
  (outcome: Check['outcome']) =>
  <T = never>(detail: string | undefined, value?: T): CheckResult<T> => ({ outcome, detail, value });

export const ok = resultWith('ok');
export const warning = resultWith('warning');
export const failed = resultWith('failed');
export const skipped = resultWith('skipped');

/** Someone is waiting for the answer, so a transient error is retried only for a moment. */
export function tryBriefly<T>(engine: Engine, call: () => Promise<T>): Promise<T> {
  return keepTrying(engine, { deadline: Date.now() + 5000, maxErrors: 3 }, call);
}

/** Says what went wrong, and how to fix it. */
export function explain(error: unknown): string {
  if (!(error instanceof AwsError)) return (error as Error).message;
  // A credential helper's error can quote its output, so only the code is repeated.
  if (error.errorClass === 'credentials') {
    if (error.isRefusedKey) return failureFor(error.asDenial()).message;
    return `${error.action}: ${error.code}. The worker's AWS credentials are missing, expired or invalid: renew them.`;
  }
  if (error.errorClass === 'throttled') return `${error.message}. AWS is throttling: try again in a minute.`;
  if (!error.isTransient) return failureFor(error).message;
  return `${error.message}. AWS did not answer: check the region's name, and the worker's network and endpoint settings.`;
}

/** A `catch` handler for a call that the engine needs too, so that a denial is reported and not merely skipped. */
export function ifDenied(judge: typeof failed, consequence = ''): (error: unknown) => CheckResult {
  return (error) => {
    if (!isAws(error, 'denied')) throw error;
    return judge(`${consequence}${explain(error)}`);
  };
}

type Examine<T> = () => CheckResult<T> | Promise<CheckResult<T>>;

interface Entry {
  name: CheckName;
  subject: string;
  result: Promise<CheckResult<unknown>>;
}

/** Runs checks and collects their results. A check that fails or throws does not stop the others. */
export class Checklist {
  private readonly entries = new Map<string, Entry>();

  constructor(readonly engine: Engine) {}

  /** Runs a check once for each subject, however many machines ask. Returns the result's value. */
  run<T>(name: CheckName, subject: string, examine: Examine<T>): Promise<T | undefined> {
    return this.runPerKey(name, subject, subject, examine);
  }

  /** Runs a check once for each key. The report names the first subject that had the key. */
  async runPerKey<T>(name: CheckName, subject: string, key: unknown, examine: Examine<T>): Promise<T | undefined> {
    const id = JSON.stringify([name, key]);
    const entry = this.entries.get(id) ?? { name, subject, result: this.resultOf(examine) };
    this.entries.set(id, entry);
    return (await entry.result).value as T | undefined;
  }

  skip(name: CheckName, why: string): void {
    void this.run(name, '', () => skipped(why));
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
    // Checks with different keys can find the same.
    return uniqueBy((await Promise.all(rows)).flat(), (row) => JSON.stringify(row));
  }

  private async resultOf<T>(examine: Examine<T>): Promise<CheckResult<T>> {
    try {
      return await tryBriefly(this.engine, async () => examine());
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
