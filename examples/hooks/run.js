// The same hooks for the command line, which gives a hook its input as JSON on standard input:
//   millwright apply -f cluster/ --allow-replace --after-create 'node run.js wait' --before-delete 'node run.js drain'
import { json } from 'node:stream/consumers';
import { drainNodes, waitForNodes } from './kubectl.js';

const hook = { wait: waitForNodes, drain: drainNodes }[process.argv[2]];
if (!hook) {
  console.error('Usage: node run.js wait|drain');
  // This code tells Millwright not to try again.
  process.exit(126);
}

await hook(await json(process.stdin)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
