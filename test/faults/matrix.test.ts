import pLimit from 'p-limit';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { inGroupsOf } from '../../contract/core/lists.js';
import { startServers } from '../../testing/servers/index.js';
import { STALLED_LISTING } from '../support/rig.js';
import { casesOf, runCase } from './case.js';
import { casesOfChange, runChangeCase } from './change-case.js';
import { CHANGES } from './changes.js';
import { hasPassed, notePassed, recordOnce } from './journal.js';
import { Lanes } from './lanes.js';
import { runsOf, titleOf } from './runs.js';
import { isChosen, sampleOf, seed } from './sampling.js';
import { SCENARIOS } from './scenarios.js';
import { type Case, NotReached } from './strike.js';

const RECORDINGS_AT_ONCE = 6;

/** Both servers keep all that they have seen in memory, and slow down with it. */
const RUNS_ON_ONE_SERVER = 320;

/** A poll can come before or after a write that is made beside it. */
const TRIES_TO_REACH = 3;

/** Workers trade memory for time, and leave out what only people read. */
const FRUGAL = {
  NODE_OPTIONS: '--max-semi-space-size=64',

  MILLWRIGHT_SEARCH_ATTRIBUTES: 'off',
};

/** The guarantees owe nothing to Temporal's listing, and keeping it up is much of the server's work. */
async function newLanes() {
  const servers = await startServers({ temporal: { dynamicConfig: STALLED_LISTING } });
  const lanes = new Lanes(servers.addresses, { settings: FRUGAL });
  return { lanes, stop: () => lanes.close().then(servers.stop) };
}

const scenarios = [...Object.keys(CHANGES), ...SCENARIOS].filter(isChosen);
let current = await newLanes();
afterAll(() => current.stop());

const recorded = await pLimit(RECORDINGS_AT_ONCE).map(scenarios, (scenario) =>
  recordOnce(scenario, () =>
    current.lanes.use((lane) => (scenario in CHANGES ? casesOfChange : casesOf)(lane, scenario)),
  ),
);
const all = recorded.flat();
const chosen = sampleOf(recorded).filter((each) => !hasPassed(each));
const runs = runsOf(chosen);
const kills = all.filter(({ fault }) => fault === 'kill -9').length;
console.log(
  `The matrix has ${all.length} cases, ${kills} of them kills. Running ${chosen.length} in ${runs.length} runs, with seed ${seed}.\n` +
    scenarios.map((scenario, index) => `${scenario}: ${recorded[index].length}`).join(', '),
);

async function run(cases: Case[], triesLeft = TRIES_TO_REACH): Promise<void> {
  const [first, ...others] = cases;
  const faulty = { ...first, alsoAt: others.map(({ position }) => position) };
  try {
    await current.lanes.use((lane) => (first.scenario in CHANGES ? runChangeCase : runCase)(lane, faulty));
    cases.forEach(notePassed);
  } catch (error) {
    if (!(error instanceof NotReached) || triesLeft === 1) throw error;
    for (const each of cases) await run([each], others.length > 0 ? triesLeft : triesLeft - 1);
  }
}

if (runs.length === 0) test.skip('no case of the matrix is left to run');
for (const [index, batch] of inGroupsOf(RUNS_ON_ONE_SERVER, runs).entries()) {
  describe(`part ${index + 1}`, () => {
    beforeAll(async () => {
      if (index > 0) current = await current.stop().then(newLanes);
    });
    for (const cases of batch)
      test.concurrent(titleOf(cases[0]) + (cases.length > 1 ? `, and ${cases.length - 1} more reads` : ''), () =>
        run(cases),
      );
  });
}
