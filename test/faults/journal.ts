import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { titleOf } from './runs.js';
import type { Case } from './strike.js';

/** `FAULTS_JOURNAL` names a file that keeps the matrix's cases and which have passed, so that a run can be taken up again. */
const path = process.env.FAULTS_JOURNAL;

const entries =
  path && existsSync(path)
    ? readFileSync(path, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line))
    : [];

function note(entry: object): void {
  if (path) appendFileSync(path, `${JSON.stringify(entry)}\n`);
}

/** A recording's polls depend on timing, so a run that is taken up again keeps the cases that it began with. */
export async function recordOnce(scenario: string, record: () => Promise<Case[]>): Promise<Case[]> {
  const known = entries.find((entry) => entry.scenario === scenario);
  if (known) return known.cases;
  const cases = await record();
  note({ scenario, cases });
  return cases;
}

const passed = new Set(entries.map((entry) => entry.passed));

export const hasPassed = (each: Case): boolean => passed.has(titleOf(each));

export const notePassed = (each: Case): void => note({ passed: titleOf(each) });
