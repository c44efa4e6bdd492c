import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);
const MANIFEST = require.resolve('millwright-aws/package.json');

export const VERSION = (require(MANIFEST) as { version: string }).version;

export const EXAMPLES = join(dirname(MANIFEST), 'examples');
