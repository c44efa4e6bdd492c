import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import proto from '@temporalio/proto';
import { REVISION } from '../../model/migration.js';

export const ALL_HISTORIES = new URL('histories/', import.meta.url);

/** Only today's revision has a folder. */
export const HISTORIES = new URL(`revision-${REVISION}/`, ALL_HISTORIES);

/** Each is Temporal's `History` message, gzipped, in `<workflow>.<status>.<number>.pb.gz`. */
export function readHistories() {
  if (!existsSync(HISTORIES)) throw new Error(`Revision ${REVISION} has no histories. Run: npm run record-histories`);
  return readdirSync(HISTORIES).map((name) => ({
    name,
    history: proto.temporal.api.history.v1.History.decode(gunzipSync(readFileSync(new URL(name, HISTORIES)))),
  }));
}
