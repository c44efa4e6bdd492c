/** `npm run bench` runs the usual scenarios. `npm run bench -- batch scale` runs those two. */
import { ON_REQUEST, USUAL } from './scenarios.js';

const scenarios = { ...USUAL, ...ON_REQUEST };
const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(scenarios, name));
if (unknown) {
  console.error(`There is no scenario ${unknown}. Choose from: ${Object.keys(scenarios).join(', ')}.`);
  process.exit(2);
}

for (const name of named.length > 0 ? named : Object.keys(USUAL)) {
  const [title, run] = scenarios[name];
  console.log(`\n${name}: ${title}`);
  await run();
}
if (named.length === 0) console.log(`\nThese run only by name: ${Object.keys(ON_REQUEST).join(', ')}.`);
