const KiB = 1024;
const MiB = 1024 * KiB;

/** EC2's limit on user data, before base64. */
export const MAX_USER_DATA_BYTES = 16 * KiB;

/** Bootstrap data once it is unsealed and inflated, or read from `s3Uri`. */
export const MAX_BOOTSTRAP_BYTES = 8 * MiB;

/** Temporal refuses a payload of 2 MiB; the rest is room for its envelope. */
export const MAX_REQUEST_BYTES = 2 * MiB - 4 * KiB;

export const MAX_MACHINES_IN_REQUEST = 1000;

/** A request's `cluster` goes with each activity and into each ledger. */
export const MAX_CLUSTER_BYTES = 128 * KiB;

/** A cluster's record lists their names. */
export const MAX_MACHINES_IN_CLUSTER = 5000;

export const MAX_POOLS_IN_REQUEST = 100;
export const MAX_POOL_REPLICAS = 5000;
export const MAX_POOL_SUBNETS = 50;

/** A pool's record keeps its request, sealed data included, beside its members. */
export const MAX_POOL_BYTES = MiB;

export const MAX_FALLBACKS = 20;

/** No instance type takes more. */
export const MAX_VOLUMES = 128;

/** The default of a delete's `timeouts.cleanup`, which a rollback keeps to as well. */
export const DEFAULT_CLEANUP_MS = 10 * 60_000;

/** EC2's limit for one resource, the engine's tags included. */
export const MAX_TAGS = 50;

/** Tag keys that start with this are the engine's. */
export const ENGINE_TAG_PREFIX = 'millwright/';

/** What a result's longest list may take of one payload. */
export const MAX_LIST_BYTES = 1536 * KiB;

/** The machines of one call of a hook have to fit in a payload. */
export const MACHINES_IN_A_HOOK = 500;

/** Each row of a listing of records has its memo, which 0.2.0 did not bound, and gRPC takes no reply over 4 MiB. */
export const RECORDS_IN_A_PAGE = 40;
