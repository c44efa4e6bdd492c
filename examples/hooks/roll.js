// Rolls a cluster to what its manifests now say, waiting for each new node and draining each old one:
//   node roll.js cluster/
import { loadManifests, Millwright } from 'millwright-aws';
import { drainNodes, waitForNodes } from './kubectl.js';

const request = (await loadManifests(process.argv.slice(2))).desiredRequest();
const millwright = await Millwright.connect();
try {
  const { hooks } = millwright.serveHooks({ afterCreate: waitForNodes, beforeDelete: drainNodes });
  const rollout = { ...request.rollout, hooks };
  const rolling = await millwright.start('applyCluster', { ...request, allowReplace: true, rollout });
  for await (const { machines } of rolling.watch()) {
    for (const { name, detail } of machines) if (detail) console.log(`${name}: ${detail}`);
  }
  for (const { name, action } of (await rolling.result()).changes) console.log(`${name}: ${action}`);
} finally {
  await millwright.close();
}
