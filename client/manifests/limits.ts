const MiB = 1024 * 1024;

/** Room for a Secret that holds the largest bootstrap data, in base64. */
export const MAX_FILE_BYTES = 16 * MiB;

export const MAX_TOTAL_BYTES = 64 * MiB;

export const MAX_FILES = 5000;

/** Words, punctuation and runs of white space in one file. Parsing takes time and memory by these, not by bytes. */
export const MAX_TOKENS = 2_000_000;

export const MAX_DEPTH = 64;

/** What the aliases of one file may stand for, all told. */
export const MAX_ALIASED = { values: 200_000, characters: 64 * MiB };

export function inMiB(bytes: number): string {
  return `${bytes / MiB} MiB`;
}
