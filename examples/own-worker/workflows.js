import { workflowInfo } from '@temporalio/workflow';
import { proxyMillwright } from 'millwright-aws/child';

// The engine's workflows start each other, so a worker that runs them needs them all.
export * from 'millwright-aws/workflows';

/** Installs a cluster in the OpenShift manner. The three requests are sealed. It is safe to run again at any time. */
export async function install({ bootstrap, masters, workers }) {
  const { taskQueue, workflowId } = workflowInfo();
  const millwright = proxyMillwright({ taskQueue });
  const step = (name) => ({ key: `${workflowId}/${name}` });
  const { cluster } = masters;
  const names = masters.machines.map(({ name }) => name);

  // Keys last only as long as the namespace retains their runs. After that, the masters show that this step is done.
  const { machines: present } = await millwright.listMachines({ cluster, names });
  if (present.length === 0) await millwright.createMachine(bootstrap, step('bootstrap'));
  const controlPlane = await millwright.createMachines(masters, step('masters'));

  // This waits for the load balancers. A real installer then waits until the cluster's API says that bootstrap is complete.
  await millwright.awaitHealthy({ cluster, names, timeout: '30m' });

  await millwright.deleteMachine({ cluster, name: bootstrap.name }, step('remove-bootstrap'));
  await millwright.deleteBootstrapBucket({ cluster }, step('remove-bucket'));

  const nodes = await millwright.createMachines(workers, step('workers'));
  return [...controlPlane.machines, ...nodes.machines].map(({ name, providerID }) => ({ name, providerID }));
}
