import { RunInstancesCommand } from '@aws-sdk/client-ec2';
import { storeFor } from '../contract/stores.js';
import { clientToken } from '../contract/tags.js';
import { failureOf } from '../contract/typed-failure.js';
import { parseRequest } from '../contract/validation/index.js';
import { AwsError } from './aws/errors.js';
import { prepareDelivery } from './bootstrap/delivery.js';
import { openPayload } from './bootstrap/payload.js';
import { planAdoption } from './ec2/adoption.js';
import { launchRefusal } from './ec2/launch.js';
import { type Candidate, parametersFor, resolveCandidates } from './ec2/plan.js';
import type { Engine } from './engine.js';
import { orderFor } from './requests/accept.js';

export interface DryRun {
  name: string;
  store: string;
  userDataBytes?: number;
  adopts?: string;
  candidates: Omit<Candidate, 'index' | 'rootDeviceName'>[];
  warnings: string[];
}

/** Resolves a request as a create would, and asks EC2 whether it would allow each launch. It changes nothing. */
export async function rehearse(engine: Pick<Engine, 'aws' | 'keys'>, input: unknown): Promise<DryRun> {
  const request = parseRequest('createMachine', input);
  const { cluster, name, spec, bootstrap } = request;
  // No workflow records this request, so plain text deserves no warning.
  const order = orderFor({ ...request, bootstrap: undefined }, { workflowId: '', runId: '' }, false);
  if (!bootstrap) {
    await planAdoption(engine, order, (owner) => owner.cluster === cluster.name && owner.machine === name);
    return { name, store: 'none', adopts: order.adopts, candidates: [], warnings: order.warnings };
  }

  const aws = await engine.aws.open(cluster);
  const delivery = await prepareDelivery(aws, order, await openPayload(engine, cluster, bootstrap));
  const { candidates, warnings } = await resolveCandidates(aws, order);
  for (const candidate of candidates) {
    const parameters = parametersFor(order, delivery, {
      candidate,
      token: clientToken(order.incarnation, candidate.index),
    });
    await aws.clients.ec2.send(new RunInstancesCommand({ ...parameters, DryRun: true })).catch((error: unknown) => {
      if (!(error instanceof AwsError) || error.mayPass) throw error;
      if (error.code !== 'DryRunOperation') throw failureOf(launchRefusal(error));
    });
  }
  return {
    name,
    store: storeFor(bootstrap.format, spec),
    userDataBytes: delivery.userData.length,
    candidates: candidates.map(({ index, rootDeviceName, ...shown }) => shown),
    warnings: [...order.warnings, ...delivery.warnings, ...warnings],
  };
}
