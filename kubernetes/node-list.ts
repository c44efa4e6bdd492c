import { setTimeout as sleep } from 'node:timers/promises';
import type { CoreV1Api, V1Node } from '@kubernetes/client-node';

const PAGE_SIZE = 250;
const PAUSE_MS = 500;

/**
 * Returns a function that lists all Nodes. A hundred hooks may ask at once, so one listing runs at a time, and all who
 * ask meanwhile share the next. Nobody gets a listing that began before they asked.
 */
export function nodeLister(core: Pick<CoreV1Api, 'listNode'>): () => Promise<V1Node[]> {
  let turn: Promise<unknown> = Promise.resolve();
  let next: Promise<V1Node[]> | undefined;
  return () => {
    if (next) return next;
    next = turn.then(() => {
      next = undefined;
      return listPages(core);
    });
    turn = next.catch(() => undefined).then(() => sleep(PAUSE_MS));
    return next;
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
