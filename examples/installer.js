// A small installer, which can be killed at any line and run again.
// Its arguments are manifests: node installer.js openshift/ network.json
import { loadManifests, Millwright, MillwrightError } from 'millwright-aws';

// A key returns its first run's outcome, a failure too. To try again after one, raise ATTEMPT.
const firstAttempt = Number(process.env.ATTEMPT ?? 1);

/** Without a key, a rerun would make the bootstrap machine again once it has been deleted. */
async function createOnce(millwright, request, attempt = firstAttempt) {
  const { cluster } = request;
  const key = `install/${millwright.taskQueue}/${cluster.region}/${cluster.name}/${attempt}`;
  const creating = await millwright.start('createMachines', request, { key });
  console.log(`Following workflow ${creating.workflowId}`);
  const cancel = () => void creating.cancel();
  process.once('SIGINT', cancel);
  const { machines } = await creating.result();
  process.off('SIGINT', cancel);

  // If none of them is left, this key was of an earlier cluster of the same name.
  const present = await millwright.listMachines({ cluster, names: machines.map(({ instanceId }) => instanceId) });
  return present.machines.length > 0 ? machines : createOnce(millwright, request, attempt + 1);
}

async function install(millwright, manifests) {
  const cluster = manifests.cluster();
  const bootstrap = `${cluster.name}-bootstrap`;

  const request = { ...manifests.createRequest(), onFailure: 'rollback', reason: 'Install the cluster' };
  const machines = await createOnce(millwright, request);
  for (const machine of machines) console.log(`${machine.name} is ${machine.state} as ${machine.providerID}`);

  // The steps from here on are harmless twice. A real installer also waits until the cluster's API says that bootstrap is complete.
  const names = machines.map(({ name }) => name).filter((name) => name !== bootstrap);
  await millwright.awaitHealthy({ cluster, names });
  console.log('The control plane is healthy');

  report(await millwright.deleteMachine({ cluster, name: bootstrap }));
  report(await millwright.deleteBootstrapBucket({ cluster }));
}

function report({ resources }) {
  for (const { kind, id, outcome } of resources) console.log(`${kind} ${id}: ${outcome}`);
}

const millwright = await Millwright.connect();
try {
  await install(millwright, await loadManifests(process.argv.slice(2)));
} catch (error) {
  if (!(error instanceof MillwrightError)) throw error;
  console.error(`${error.type}: ${error.message}`);
  process.exitCode = 1;
} finally {
  await millwright.close();
}
