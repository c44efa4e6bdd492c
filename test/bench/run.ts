/** `npm run bench` runs every scenario. `npm run bench -- batch single` runs those two. */
import { SCENARIOS } from './scenarios.js';

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS);
const unknown = wanted.find((name) => !Object.hasOwn(SCENARIOS, name));
if (unknown) {
  console.error(`There is no scenario ${unknown}. Choose from: ${Object.keys(SCENARIOS).join(', ')}.`);
  process.exit(2);
}

for (const name of wanted) {
  const [title, run] = SCENARIOS[name];
  console.log(`\n${title}`);
  console.table(await run());
}
