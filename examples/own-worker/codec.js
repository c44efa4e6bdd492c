import { deserialize, serialize } from 'node:v8';
import { gunzipSync, gzipSync } from 'node:zlib';

const ENCODING = 'binary/gzip';

/** Stands in for your own codec, which would more likely encrypt. */
const codec = {
  encode: async (payloads) =>
    payloads.map(({ metadata, data }) => ({
      metadata: { encoding: Buffer.from(ENCODING) },
      data: gzipSync(serialize({ metadata, data })),
    })),
  decode: async (payloads) =>
    payloads.map((payload) =>
      Buffer.from(payload.metadata.encoding).toString() === ENCODING ? deserialize(gunzipSync(payload.data)) : payload,
    ),
};

export const dataConverter = { payloadCodecs: [codec] };
