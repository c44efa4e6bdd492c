import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { type Cluster, type InputOf, loadManifests } from '../../client/index.js';
import { bootFrom } from '../../testing/ignition.js';
import { machineTable } from '../output/results.js';
import { EXAMPLES } from '../package.js';
import { confirm, show, type Stage, step } from './stage.js';

const BOOTSTRAP = 'example-bootstrap';
const CONFIG_BYTES = 300_000;

/** Returns the request for the masters, which are all that stays. */
export async function install(stage: Stage): Promise<InputOf<'createMachines'>> {
  const sent = largeIgnitionConfig();
  const manifests = await loadManifests([join(EXAMPLES, 'openshift')], {
    cluster: stage.stack.network,
    bootstrapFor: { [BOOTSTRAP]: { text: sent } },
  });
  const request = manifests.createRequest();
  const { cluster } = request;
  const isMaster = ({ name }: { name: string }): boolean => name !== BOOTSTRAP;

  step('Creating a bootstrap machine and three masters, from the manifests in examples/openshift');
  const { machines } = await stage.execute('createMachines', request);
  show(machineTable(machines));
  confirm(machines.length === 4 && machines.every(({ state }) => state === 'running'), 'all four are running');
  await stage.expectHoldings(machines, { buckets: 1, objects: 1 });

  step(`Fetching the Ignition config of ${BOOTSTRAP}, as the machine would at boot`);
  const { userData, config } = await bootFrom(stage.stack, machines.find((one) => !isMaster(one))?.instanceId ?? '');
  confirm(
    config.equals(sent),
    `${userData.length} bytes of user data lead to the ${config.length} bytes that were sent, and the sha512 matches`,
  );

  step('Bootstrap is complete: removing the config');
  await stage.execute('completeBootstrap', { cluster, name: BOOTSTRAP });
  await stage.expectHoldings(machines, { buckets: 1, objects: 0 });

  step('Deleting the bootstrap machine and the bucket; the masters stay');
  await stage.execute('deleteMachine', { cluster, name: BOOTSTRAP });
  await stage.execute('deleteBootstrapBucket', { cluster });
  await stage.expectHoldings(machines.filter(isMaster), { buckets: 0, objects: 0 });
  return { cluster, machines: request.machines.filter(isMaster) };
}

export async function destroy(stage: Stage, cluster: Cluster): Promise<void> {
  step('Deleting the cluster');
  await stage.execute('deleteCluster', { cluster });
  confirm((await stage.stack.holdings()).length === 0, 'nothing is left');
}

/** As large as OpenShift's, and random so that compression cannot bring it under EC2's limit for user data. */
function largeIgnitionConfig(): Buffer {
  const source = `data:;base64,${randomBytes((CONFIG_BYTES / 4) * 3).toString('base64')}`;
  const files = [{ path: '/opt/openshift/assets.tar', mode: 0o600, contents: { source } }];
  return Buffer.from(JSON.stringify({ ignition: { version: '3.2.0' }, storage: { files } }));
}
