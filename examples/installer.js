// A small installer. Its arguments are manifests: node installer.js openshift/ network.json
import { loadManifests, Millwright, MillwrightError } from 'millwright-aws';

async function install(millwright, manifests) {
  const cluster = manifests.cluster();
  const name = `${cluster.name}-bootstrap`;

  const creating = await millwright.start('createMachines', { ...manifests.createRequest(), onFailure: 'rollback' });
  console.log(`Started workflow ${creating.workflowId}`);
  process.once('SIGINT', () => void creating.cancel());
  const { machines } = await creating.result();
  for (const machine of machines) console.log(`${machine.name} is ${machine.state} as ${machine.providerID}`);

  // A real installer waits here until the cluster's API says that bootstrap is complete.

  const reports = [
    await millwright.deleteMachine({ cluster, name }),
    await millwright.deleteBootstrapBucket({ cluster }),
  ];
  for (const { kind, id, outcome } of reports.flatMap(({ resources }) => resources)) {
    console.log(`${kind} ${id}: ${outcome}`);
  }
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
