const MiB = 1024 * 1024;

/** Room for a Secret that holds the largest bootstrap data, in base64. */
export const MAX_FILE_BYTES = 16 * MiB;

export const MAX_TOTAL_BYTES = 64 * MiB;

export const MAX_FILES = 5000;

export const MAX_DEPTH = 64;

/** The items of one list, the keys of one object, or the documents of one file. */
export const MAX_ITEMS = 10_000;

/** An AWSCluster's subnets are searched once for each machine. */
export const MAX_SUBNETS = 1000;

/** The values in the request that the files make. More would not fit in a request. */
export const MAX_REQUEST_VALUES = 200_000;

/** What one load may still use up, over all of its files. */
export interface Budget {
  /** Words, punctuation and line breaks. Parsing takes time and memory by these, not by bytes. */
  tokens: number;
  /** The values and characters that aliases may expand to. */
  values: number;
  characters: number;
}

export const BUDGET: Readonly<Budget> = { tokens: 750_000, values: 200_000, characters: 64 * MiB };

export function inMiB(bytes: number): string {
  return `${bytes / MiB} MiB`;
}
