import { rollControlPlane, runPool } from '../demo/changes.js';
import { destroy, install } from '../demo/install.js';
import { Stage, step } from '../demo/stage.js';
import { withLocalStack } from '../local-stack.js';
import { print } from '../output/terminal.js';
import { COMMAND } from '../package.js';

/** The life of an OpenShift-style cluster, with each step checked against what the emulator holds. */
export async function demo(): Promise<void> {
  step('Starting Temporal, an AWS emulator and a worker, on this computer only');
  await withLocalStack({}, async (stack) => {
    const stage = new Stage(stack);
    const masters = await install(stage);
    await rollControlPlane(stage, masters);
    await runPool(stage, masters.cluster);
    await destroy(stage, masters.cluster);
  });
  print([
    '',
    'The demo passed. This keeps the same stack up, with a web UI, for your own requests:',
    `  ${COMMAND} dev`,
  ]);
}
