import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import proto from '@temporalio/proto';

export const HISTORIES = new URL('histories/', import.meta.url);

/** Each is Temporal's `History` message, gzipped, in `<version>/<workflow>.<status>.<number>.pb.gz`. */
export function readHistories() {
  return readdirSync(HISTORIES, { recursive: true })
    .filter((name) => name.endsWith('.pb.gz'))
    .map((name) => ({
      name,
      history: proto.temporal.api.history.v1.History.decode(gunzipSync(readFileSync(new URL(name, HISTORIES)))),
    }));
}
