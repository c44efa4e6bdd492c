import { RunInstancesCommand } from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/core/failures.js';
import { candidateSpecs } from '../../contract/spec.js';
import { failure } from '../../model/failure.js';
import type { Candidate } from '../../model/launch.js';
import type { Failure } from '../../model/messages.js';
import type { PoolSettings } from '../../model/pool.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { clientToken } from '../../model/tags.js';
import { type AwsError, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { pinImage } from '../images/pools.js';
import { resolveCandidates } from './candidates.js';
import { launchFailure } from './launch-failures.js';
import { parametersFor } from './prepare-launch.js';

// Before a step that removes first, a dry run asks EC2 whether it would allow the launch that is to follow.

/** EC2's code for a type that the zone does not offer, on which a launch moves to its next candidate. */
const NOT_OFFERED = 'Unsupported';

/** A lack of capacity or quota is no refusal, since the removal may free what is needed. */
async function dryRun(aws: Aws, request: AcceptedCreate, candidate: Candidate): Promise<AwsError | undefined> {
  const attempt = { candidate, token: clientToken(request.incarnation, 'dry') };
  const parameters = parametersFor(request, { userData: Buffer.alloc(0), warnings: [] }, attempt);
  try {
    await aws.clients.ec2.send(new RunInstancesCommand({ ...parameters, ClientToken: undefined, DryRun: true }));
    return undefined;
  } catch (error) {
    if (isAws(error, 'DryRunOperation')) return undefined;
    if (isAws(error, 'denied', NOT_OFFERED)) return error;
    if (isAws(error, 'capacity', 'quota')) return undefined;
    if (!isAws(error, 'invalid', 'not-found')) throw error;
    // The launch will name a host that is yet to be allocated, so this is not quite its call.
    if (request.spec.dynamicHostAllocation) return undefined;
    const { networkInterfaces, ...spec } = request.spec;
    if (!networkInterfaces || !/^Invalid(NetworkInterface|IPAddress)\.InUse$/.test(error.code)) return error;
    // The old instance still holds the interfaces, and that answer hides any other. New ones need other rights.
    const other = await dryRun(aws, { ...request, spec }, candidate);
    return other?.errorClass === 'denied' ? undefined : other;
  }
}

/** What EC2 would refuse a machine's launch with. */
export async function findLaunchRefusal(
  aws: Aws,
  request: AcceptedCreate,
  candidates: Candidate[],
): Promise<Failure | undefined> {
  let refusal: AwsError | undefined;
  for (const candidate of candidates) {
    refusal = await dryRun(aws, request, candidate);
    if (refusal?.code !== NOT_OFFERED) break;
  }
  return refusal && launchFailure(refusal, request.cluster);
}

/** What EC2 would refuse a pool's first option with, if it would allow none of them. */
export async function findPoolRefusal(
  aws: Aws,
  node: AcceptedCreate,
  { options, images }: Pick<PoolSettings, 'options' | 'images'>,
): Promise<Failure | undefined> {
  let first: Failure | undefined;
  for (const { candidate, subnetId } of options) {
    let refusal: Failure | undefined;
    try {
      const pinned = await pinImage(aws, node, candidateSpecs(node)[candidate] ?? node.spec, { ...images });
      const member = { ...node, spec: { ...pinned, subnet: { id: subnetId } }, fallbacks: [] };
      refusal = await findLaunchRefusal(aws, member, (await resolveCandidates(aws, member)).candidates);
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      refusal = { type: 'InvalidRequest', message: error.message, details: {} };
    }
    if (!refusal) return undefined;
    first ??= refusal;
  }
  return first;
}

export function rehearsalMessage(subject: string, { message }: Failure): string {
  return `${subject} would lose an instance before its successor launches, and EC2 would refuse that launch. ${message}`;
}

export function failIfRefused(subject: string, refusal: Failure | undefined): void {
  if (refusal) throw failure(refusal.type, rehearsalMessage(subject, refusal), refusal.details);
}
