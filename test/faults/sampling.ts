import { randomInt } from 'node:crypto';
import fc from 'fast-check';
import { CHANGES } from './changes.js';
import { SCENARIOS } from './scenarios.js';

/** `FAULTS_SAMPLE=40` runs that many cases of the matrix, and fewer interleavings. */
export const sampleSize = Number(process.env.FAULTS_SAMPLE) || undefined;

/** `FAULTS_SEED` repeats a sample or an interleaving. */
export const seed = Number(process.env.FAULTS_SEED) || randomInt(1, 2 ** 31);

const KNOWN = [
  ...SCENARIOS,
  ...Object.keys(CHANGES),
  'crashes',
  'interleavings',
  'cluster-interleavings',
  'change-interleavings',
  'watch-interleavings',
  'checker',
];

/** `FAULTS_SCENARIOS=replace,pool-roll` runs only those. */
const chosen = process.env.FAULTS_SCENARIOS?.match(/[^\s,]+/g) ?? KNOWN;

const unknown = chosen.find((name) => !KNOWN.includes(name));
if (unknown) throw new Error(`FAULTS_SCENARIOS: there is no scenario ${unknown}. Choose from: ${KNOWN.join(', ')}.`);

export const isChosen = (scenario: string) => chosen.includes(scenario);

/** The scenarios take turns, so that even a small sample, or a run that is cut short, has some of each. */
export function sampleOf<Case>(scenarios: Case[][]): Case[] {
  const shuffled = scenarios.map((cases, index) => {
    const whole = fc.shuffledSubarray(cases, { minLength: cases.length });
    return fc.sample(whole, { seed: seed + index, numRuns: 1, unbiased: true })[0];
  });
  const most = Math.max(0, ...scenarios.map(({ length }) => length));
  const turns = Array.from({ length: most }, (_, turn) => shuffled.flatMap((cases) => cases[turn] ?? []));
  return turns.flat().slice(0, sampleSize);
}
