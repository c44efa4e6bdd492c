import DataLoader from 'dataloader';
import { onBehalfOfAll } from './calls.js';

/** EC2 takes 200 filter values in a call, and a key can need two. */
const MAX_BATCH = 100;
const GATHERING_MS = 10;

/** Turns requests for one key each into calls for many. The first goes at once; a busy batcher gathers for `gapMs`. */
export class Batcher<Key, Value> {
  private readonly loader: DataLoader<Key, Value>;
  private nextCallAt = 0;

  constructor(call: (keys: readonly Key[]) => Promise<(Value | Error)[]>, gapMs: number) {
    this.loader = new DataLoader(
      (keys) => {
        this.holdFor(gapMs);
        return onBehalfOfAll(() => call(keys));
      },
      { cache: false, maxBatchSize: MAX_BATCH, batchScheduleFn: (dispatch) => this.schedule(dispatch) },
    );
  }

  load(key: Key): Promise<Value> {
    return this.loader.load(key);
  }

  /** Puts off the next call, so that whoever asks meanwhile shares it. */
  holdFor(ms: number): void {
    this.nextCallAt = Math.max(this.nextCallAt, performance.now() + ms);
  }

  private schedule(dispatch: () => void): void {
    setTimeout(dispatch, Math.max(GATHERING_MS, this.nextCallAt - performance.now()));
  }
}
