import { cloudConfig, noise, request, STORES } from '../support/requests.js';
import type { Rig } from '../support/rig.js';

const MACHINES = {
  ...Object.fromEntries(Object.keys(STORES).map((store) => [store, { store }])),
  // Two chunks each, so that a fault can come between them.
  'secrets-manager': { store: 'secrets-manager', bootstrap: { text: cloudConfig(noise(110_000)) } },
  'parameter-store': { store: 'parameter-store', bootstrap: { text: cloudConfig(noise(5000)) } },
  'balancers-address-host': {
    store: 'ignition-inline',
    role: 'control-plane',
    spec: { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} },
  },
};

export const SCENARIOS = Object.keys(MACHINES);

/** A new cluster, and the workflows that make and remove its one machine, in order. */
export function stepsOf(rig: Rig, scenario: string) {
  const { controlPlaneTargetGroups } = rig.network;
  const base = rig.cluster({ controlPlaneTargetGroups, s3Bucket: { nodesIAMInstanceProfiles: ['nodes'] } });
  // An identity of its own starts the cluster with cold caches, so that each case makes every call.
  const cluster = { ...base, identity: { roleArn: `arn:aws:iam::${rig.account}:role/engine`, externalId: base.name } };
  const usesBucket = STORES[MACHINES[scenario].store].stores === 'object';
  const steps = {
    createMachine: request(cluster, MACHINES[scenario]),
    deleteMachine: { cluster, name: 'm0' },
    ...(usesBucket && { deleteBootstrapBucket: { cluster } }),
  };
  return { cluster, steps };
}
