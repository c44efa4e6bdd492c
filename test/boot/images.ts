import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const BUILD_SCRIPT = fileURLToPath(new URL('./build-image.sh', import.meta.url));

export interface Image {
  suite: string;
  cloudInit: string;
  path: string;
}

/** The recipe's digest is in the path, so a changed recipe builds a new image. */
function image(suite: string, cloudInit: string): Image {
  const { MILLWRIGHT_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  const cache = MILLWRIGHT_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'millwright');
  const recipe = createHash('sha256').update(readFileSync(BUILD_SCRIPT)).digest('hex').slice(0, 8);
  return { suite, cloudInit, path: join(cache, 'boot-images', `${suite}-${recipe}`) };
}

export const BOOKWORM = image('bookworm', '22.4');
export const TRIXIE = image('trixie', '25.1');
export const IMAGES = [BOOKWORM, TRIXIE];
