import { setTimeout as sleep } from 'node:timers/promises';
import DataLoader from 'dataloader';
import { inGroupsOf } from '../../contract/core/lists.js';
import { onBehalfOfAll } from './calls.js';

/** EC2 takes 200 filter values in a call, and a key can need two. */
const MAX_BATCH = 100;
const GATHERING_MS = 10;

/** A call that hangs delays the next batch by no more than this. */
const LONGEST_WAIT_FOR_A_REPLY_MS = 1000;

/**
 * Turns requests for one key each into calls for many keys. The first call goes at once, and each later call goes
 * `gapMs` after the previous reply, so a slow AWS gets fewer and larger calls.
 */
export class Batcher<Key, Value> {
  private readonly loader: DataLoader<Key, Value>;
  private lastCall: Promise<unknown> = Promise.resolve();
  private nextCallAt = 0;

  constructor(call: (keys: readonly Key[]) => Promise<(Value | Error)[]>, gapMs: number, maxBatchSize = MAX_BATCH) {
    this.loader = new DataLoader(
      (keys) => {
        const reply = onBehalfOfAll(() => call(keys));
        this.lastCall = Promise.allSettled([reply]).then(() => this.holdFor(gapMs));
        return reply;
      },
      { cache: false, maxBatchSize, batchScheduleFn: (dispatch) => void this.gather().then(dispatch) },
    );
  }

  load(key: Key): Promise<Value> {
    return this.loader.load(key);
  }

  /** Delays the next call, so that more requests share it. */
  holdFor(ms: number): void {
    this.nextCallAt = Math.max(this.nextCallAt, performance.now() + ms);
  }

  private async gather(): Promise<void> {
    await Promise.race([this.lastCall, sleep(LONGEST_WAIT_FOR_A_REPLY_MS)]);
    await sleep(Math.max(GATHERING_MS, this.nextCallAt - performance.now()));
  }
}

/** One bad id fails a whole call, so a failed call is split in half again and again until the bad id is alone. */
export async function isolatingFailures<Value>(
  ids: readonly string[],
  call: (ids: readonly string[]) => Promise<Value[]>,
  mayBeOneIdsFault: (error: unknown) => boolean,
): Promise<(Value | Error)[]> {
  try {
    return await call(ids);
  } catch (error) {
    if (ids.length === 1 || !mayBeOneIdsFault(error)) return ids.map(() => error as Error);
    const halves = inGroupsOf(Math.ceil(ids.length / 2), [...ids]);
    return (await Promise.all(halves.map((half) => isolatingFailures(half, call, mayBeOneIdsFault)))).flat();
  }
}

/** The items on every page that one of the SDK's paginators yields. */
export async function collect<Page, Item>(
  pages: AsyncIterable<Page>,
  itemsOf: (page: Page) => Item[] | undefined,
): Promise<Item[]> {
  const items: Item[] = [];
  for await (const page of pages) items.push(...(itemsOf(page) ?? []));
  return items;
}
