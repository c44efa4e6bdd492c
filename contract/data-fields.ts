/** The fields of a request that hold bootstrap data. */
export const DATA_FIELDS = ['bootstrap', 'joinBootstrap'] as const;

/** The ways in which one of them can give it. */
export const DATA_SOURCES = ['text', 'sealed', 's3Uri', 'insecureText'];
