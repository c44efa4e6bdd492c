import fc from 'fast-check';
import { afterAll, inject, test } from 'vitest';
import { type Case, FAULTS, record, runCase } from './case.js';
import { Lanes } from './lanes.js';
import { nameOf } from './positions.js';
import { sampleSize, seed } from './sampling.js';
import { SCENARIOS } from './scenarios.js';

const lanes = new Lanes(inject('servers'));
afterAll(() => lanes.close());

const all: Case[] = [];
for (const scenario of SCENARIOS) {
  for (const [step, positions] of await lanes.use((lane) => record(lane, scenario))) {
    for (const position of positions) {
      const faults = Object.keys(FAULTS).filter((fault) => position.write || fault !== 'kill -9');
      all.push(...faults.map((fault) => ({ scenario, step, position, fault })));
    }
  }
}

const [chosen] = sampleSize
  ? fc.sample(fc.shuffledSubarray(all, { minLength: sampleSize, maxLength: sampleSize }), {
      seed,
      numRuns: 1,
      unbiased: true,
    })
  : [all];
const kills = all.filter(({ fault }) => fault === 'kill -9').length;
console.log(`The matrix has ${all.length} cases, ${kills} of them kills. Running ${chosen.length}, with seed ${seed}.`);

for (const each of chosen) {
  const title = `${each.scenario}: ${each.fault} at ${nameOf(each.position)} in ${each.step}`;
  test.concurrent(title, () => lanes.use((lane) => runCase(lane, each)));
}
