import { randomUUID } from 'node:crypto';
import type { Rig } from './rig.js';

/** Sends a request, and holds it before it has read anything, as an outage does, while `meanwhile` runs. */
export function heldAtStart(rig: Rig, workflow: string, request, meanwhile: () => Promise<unknown>) {
  // An identity of its own gives the request a first call that no other work makes.
  const identity = { roleArn: `arn:aws:iam::${rig.account}:role/engine`, externalId: randomUUID() };
  let interlude;
  rig.proxy.inject({
    action: 'AssumeRole',
    match: ({ params }) => params.ExternalId === identity.externalId,
    times: Infinity,
    fault: { before: () => (interlude ??= meanwhile()) },
  });
  return rig.millwright[workflow]({ ...request, cluster: { ...request.cluster, identity } }).finally(() => interlude);
}
