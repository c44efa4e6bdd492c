import { MillwrightError } from '../client/errors.js';
import type { HookContext, HookOptions, HookServer } from '../client/hooks.js';
import type { MillwrightClient } from '../client/millwright.js';
import { sealBootstrap } from '../client/prepare.js';
import { assumedAccount } from '../contract/spec.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { HookInput, Machine } from '../contract/schemas/results.js';
import { type KeyRing, parseKeys } from '../sealing/keys.js';
import { unseal } from '../sealing/seal.js';
import { type Adapter, refusal } from './adapter.js';
import { type Api, connect, describeError } from './api.js';
import { afterCreate, afterDelete, afterKeep, beforeDelete, beforeLaunch } from './hooks.js';
import { checkAccess, kubeconfigError } from './preflight.js';
import { RunningHooks } from './running-hooks.js';

export interface KubernetesOptions {
  cluster: Cluster;
  /** The path of a kubeconfig, whose current context is used. It never leaves this process. */
  kubeconfig: string;
  /** The keys that open and seal bootstrap data. Default: `MILLWRIGHT_SEAL_KEYS`. */
  sealKeys?: string;
  /** How long each hook is retried. Default `15m`. */
  timeout?: string;
  /** Receives a line for each thing that the adapter does to the cluster, or leaves undone. */
  log?: (line: string) => void;
  onError?: HookOptions['onError'];
}

/**
 * Checks that the kubeconfig is this cluster's and may do the work, and then serves all five hooks from this process.
 * The task queue follows from the cluster, so an adapter that is started again carries on with any roll under way.
 */
export async function serveKubernetesHooks(
  millwright: MillwrightClient,
  options: KubernetesOptions,
): Promise<HookServer> {
  const { cluster, kubeconfig, timeout, onError } = options;
  const { sealKeys = process.env.MILLWRIGHT_SEAL_KEYS, log = (): void => undefined } = options;
  const api = openKubeconfig(kubeconfig);
  const keys = keysToOpenWith(sealKeys);
  const machines = (): Promise<Machine[]> => listMachines(millwright, cluster);
  log(`The Kubernetes adapter at ${api.server} looks after ${await checkAccess(api, kubeconfig, await machines())}.`);

  const adapterFor = (context: HookContext): Adapter => ({ ...context, api, machines, log });
  const running = new RunningHooks();
  const askedVersions = new Map<string, string | undefined>();
  const account = assumedAccount(cluster) ?? millwright.taskQueue;
  return millwright.serveHooks({
    taskQueue: `millwright-kubernetes/${account}/${cluster.region}/${cluster.name}`,
    timeout,
    onError,
    beforeLaunch: ({ launch, machines: replaced }, context) =>
      running.run([launch.name], context, async (stoppable) => {
        askedVersions.set(launch.name, launch.kubernetesVersion);
        const { format, ttl, sealed } = launch.bootstrap;
        const data = sealed ? await open(sealed, keys) : undefined;
        const text = await beforeLaunch(adapterFor(stoppable), launch, replaced, data);
        return text && { bootstrap: await sealBootstrap({ format, ttl, text }, sealKeys) };
      }),
    afterCreate: (input, context) => afterCreate(adapterFor(context), input.machines, askedVersions),
    beforeDelete: (input, context) =>
      running.run(subjectsOf(input), context, (stoppable) => beforeDelete(adapterFor(stoppable), input)),
    afterDelete: (input, context) => afterDelete(adapterFor(context), input.machines),
    async afterKeep(input, context) {
      await running.stop(subjectsOf(input));
      return afterKeep(adapterFor(context), input);
    },
  });
}

/** A large cluster is listed in brief, with no roles, so the machines that could be masters are then asked for by name. */
async function listMachines(millwright: MillwrightClient, cluster: Cluster): Promise<Machine[]> {
  const { machines } = await millwright.listMachines({ cluster });
  const names = [...new Set(machines.filter(({ pool }) => !pool).map(({ name }) => name))];
  if (names.length === 0 || machines.some(({ role }) => role)) return machines;
  const named = await millwright.listMachines({ cluster, names });
  return [...named.machines, ...machines.filter(({ pool }) => pool).map((member) => ({ ...member, role: 'node' }))];
}

function subjectsOf({ machines, outdated = [], abandoned }: HookInput): string[] {
  return [...machines.map(({ instanceId }) => instanceId), ...outdated, ...(abandoned ? [abandoned.name] : [])];
}

function openKubeconfig(kubeconfig: string): Api {
  try {
    return connect(kubeconfig);
  } catch (error) {
    // A YAML parser's message goes on to quote the file, which holds keys.
    throw kubeconfigError(kubeconfig, `cannot be used: ${describeError(error).split('\n')[0] ?? ''}`);
  }
}

function keysToOpenWith(sealKeys: string | undefined): KeyRing {
  try {
    return parseKeys(sealKeys);
  } catch (error) {
    throw new MillwrightError(
      'InvalidRequest',
      `The Kubernetes adapter puts join tokens into sealed data. ${describeError(error)}`,
    );
  }
}

function open(sealed: string, keys: KeyRing): Promise<Buffer> {
  return unseal(sealed, keys).catch(() =>
    Promise.reject(refusal("the adapter's MILLWRIGHT_SEAL_KEYS lacks the key that the worker seals with")),
  );
}
