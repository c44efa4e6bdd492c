import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { shellWord } from './output/terminal.js';

const require = createRequire(import.meta.url);
const MANIFEST = require.resolve('millwright-aws/package.json');

export const VERSION = (require(MANIFEST) as { version: string }).version;

export const EXAMPLES = join(dirname(MANIFEST), 'examples');

/** How a shell runs this very command, which need not be on its PATH. */
export const COMMAND = [process.execPath, join(dirname(MANIFEST), 'dist', 'cli', 'main.js')].map(shellWord).join(' ');
