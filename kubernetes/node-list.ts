import { setTimeout as sleep } from 'node:timers/promises';
import type { CoreV1Api, V1Node } from '@kubernetes/client-node';

const PAGE_SIZE = 250;
const SHORTEST_PAUSE_MS = 500;
const PAUSE_MS_PER_NODE = 5;

/** A caller that `isUrgent` waits out only the shortest pause. */
export type ListNodes = (options?: { isUrgent?: boolean }) => Promise<V1Node[]>;

/**
 * Returns a function that lists all Nodes. A hundred hooks may ask at once, so one listing runs at a time, and all who
 * ask meanwhile share the next, after a pause that grows with the cluster. Nobody gets a listing that began before they asked.
 */
export function nodeLister(core: Pick<CoreV1Api, 'listNode'>): ListNodes {
  let previous: Promise<unknown> = Promise.resolve();
  let next: { nodes: Promise<V1Node[]>; hurry: AbortController } | undefined;
  let [endedAt, nodeCount] = [-Infinity, 0];
  const leftOf = (pauseMs: number): number => Math.max(0, endedAt + pauseMs - performance.now());

  async function listAfterPause(hurry: AbortSignal): Promise<V1Node[]> {
    await previous;
    await sleep(leftOf(SHORTEST_PAUSE_MS));
    await sleep(leftOf(nodeCount * PAUSE_MS_PER_NODE), undefined, { signal: hurry }).catch(() => undefined);
    next = undefined;
    const nodes = await listPages(core).finally(() => (endedAt = performance.now()));
    nodeCount = nodes.length;
    return nodes;
  }

  return ({ isUrgent } = {}) => {
    if (!next) {
      const hurry = new AbortController();
      next = { nodes: listAfterPause(hurry.signal), hurry };
      previous = next.nodes.catch(() => undefined);
    }
    if (isUrgent) next.hurry.abort();
    return next.nodes;
  };
}

async function listPages(core: Pick<CoreV1Api, 'listNode'>): Promise<V1Node[]> {
  const nodes: V1Node[] = [];
  let _continue: string | undefined;
  do {
    const { items, metadata } = await core.listNode({ limit: PAGE_SIZE, _continue });
    nodes.push(...items);
    _continue = metadata?._continue;
  } while (_continue);
  return nodes;
}
