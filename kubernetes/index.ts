import { MillwrightError } from '../client/errors.js';
import type { HookOptions, HookServer } from '../client/hooks.js';
import type { MillwrightClient } from '../client/millwright.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Machine } from '../contract/schemas/results.js';
import { assumedAccount } from '../contract/spec.js';
import { type KeyRing, parseKeys } from '../sealing/keys.js';
import { type Api, connect, describeError } from './api.js';
import { hookSetFor } from './hook-set.js';
import { keepReportingNodes } from './node-reports.js';
import { checkAccess, kubeconfigError } from './preflight.js';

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
 * Checks that the kubeconfig is this cluster's and may do the work, and then serves all five hooks from this process,
 * and reports on the Nodes' health. The task queue follows from the cluster, so an adapter that is started again carries on
 * with any roll under way.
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

  const account = assumedAccount(cluster) ?? millwright.taskQueue;
  const taskQueue = `millwright-kubernetes/${account}/${cluster.region}/${cluster.name}`;
  let lapsedAt = -Infinity;
  const server = millwright.serveHooks({
    taskQueue,
    timeout,
    onError(error) {
      lapsedAt = Date.now();
      onError?.(error);
    },
    ...hookSetFor({ api, machines, log }, keys),
  });

  // Closing the client closes this very object, so it is changed and not wrapped.
  const closed = new AbortController();
  const closeHooks = server.close.bind(server);
  server.close = (): Promise<void> => {
    closed.abort();
    return closeHooks();
  };
  const { signal } = closed;
  await keepReportingNodes({
    api,
    log,
    signal,
    lapsedAt: () => lapsedAt,
    machines: () => listMachines(millwright, cluster, signal),
    send: (report) => millwright.reportNodes({ cluster, taskQueue, ...report }, { signal }),
  });
  return server;
}

/** A large cluster is listed in brief, with no roles, so the machines that could be masters are then asked for by name. */
async function listMachines(millwright: MillwrightClient, cluster: Cluster, signal?: AbortSignal): Promise<Machine[]> {
  const { machines } = await millwright.listMachines({ cluster }, { signal });
  const names = [...new Set(machines.filter(({ pool }) => !pool).map(({ name }) => name))];
  if (names.length === 0 || machines.some(({ role }) => role)) return machines;
  const named = await millwright.listMachines({ cluster, names }, { signal });
  return [
    ...named.machines,
    ...machines.filter(({ pool }) => pool).map((member) => ({ ...member, role: 'node' as const })),
  ];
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
