import pLimit from 'p-limit';
import { afterAll, inject, test } from 'vitest';
import { casesOf, runCase } from './case.js';
import { casesOfChange, runChangeCase } from './change-case.js';
import { CHANGES } from './changes.js';
import { Lanes } from './lanes.js';
import { nameOf } from './positions.js';
import { isChosen, sampleOf, seed } from './sampling.js';
import { SCENARIOS } from './scenarios.js';

const RECORDINGS_AT_ONCE = 4;

const lanes = new Lanes(inject('servers'));
afterAll(() => lanes.close());

const scenarios = [...Object.keys(CHANGES), ...SCENARIOS].filter(isChosen);
const recorded = await pLimit(RECORDINGS_AT_ONCE).map(scenarios, (scenario) =>
  lanes.use((lane) => (scenario in CHANGES ? casesOfChange : casesOf)(lane, scenario)),
);

const [all, chosen] = [recorded.flat(), sampleOf(recorded)];
const kills = all.filter(({ fault }) => fault === 'kill -9').length;
console.log(
  `The matrix has ${all.length} cases, ${kills} of them kills. Running ${chosen.length}, with seed ${seed}.\n` +
    scenarios.map((scenario, index) => `${scenario}: ${recorded[index].length}`).join(', '),
);

if (scenarios.length === 0) test.skip('no scenario of the matrix was chosen');
for (const each of chosen) {
  const title = `${each.scenario}: ${each.fault} at ${nameOf(each.position)} in ${each.step}`;
  test.concurrent(title, () => lanes.use((lane) => (each.scenario in CHANGES ? runChangeCase : runCase)(lane, each)));
}
