import { RunInstancesCommand } from '@aws-sdk/client-ec2';
import { storeFor } from '../../contract/bootstrap.js';
import { parseRequest } from '../../contract/validation/index.js';
import { toError } from '../../model/failure.js';
import type { Candidate } from '../../model/launch.js';
import { clientToken } from '../../model/tags.js';
import { AwsError } from '../aws/errors.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { openPayload } from '../bootstrap/payload.js';
import { planAdoption } from '../ec2/adoption.js';
import { resolveCandidates } from '../ec2/candidates.js';
import { launchFailure } from '../ec2/launch-failures.js';
import { parametersFor } from '../ec2/prepare-launch.js';
import type { Engine } from '../engine.js';
import { withDefaults } from './accept.js';

export interface DryRun {
  name: string;
  store: string;
  userDataBytes?: number;
  adopts?: string;
  candidates: Omit<Candidate, 'index' | 'rootDeviceName' | 'imageDisks' | 'isCapaUbuntu'>[];
  warnings: string[];
}

/** Resolves a request as a create would, and asks EC2 whether it would allow each launch. It changes nothing. */
export async function rehearse(engine: Pick<Engine, 'aws' | 'keys'>, input: unknown): Promise<DryRun> {
  const { bootstrap, ...given } = parseRequest('createMachine', input);
  const { cluster, name, spec } = given;
  const request = withDefaults(given, { workflowId: '', runId: '' }, false);
  if (!bootstrap) {
    await planAdoption(engine, request, (owner) => owner.cluster === cluster.name && owner.machine === name);
    return { name, store: 'none', adopts: request.adopts, candidates: [], warnings: request.warnings };
  }

  const aws = await engine.aws.open(cluster);
  const delivery = await prepareDelivery(aws, request, await openPayload(engine, request, bootstrap));
  const { candidates, warnings } = await resolveCandidates(aws, request);
  for (const candidate of candidates) {
    const parameters = parametersFor(request, delivery, {
      candidate,
      token: clientToken(request.incarnation, candidate.index),
    });
    await aws.clients.ec2.send(new RunInstancesCommand({ ...parameters, DryRun: true })).catch((error: unknown) => {
      if (!(error instanceof AwsError) || error.isTransient) throw error;
      if (error.code !== 'DryRunOperation') throw toError(launchFailure(error));
    });
  }
  return {
    name,
    store: storeFor(bootstrap.format, spec),
    userDataBytes: delivery.userData.length,
    candidates: candidates.map(({ index, rootDeviceName, imageDisks, isCapaUbuntu, ...shown }) => shown),
    warnings: [...request.warnings, ...delivery.warnings, ...warnings],
  };
}
