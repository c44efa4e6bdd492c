import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../testing/servers/tools.js';

/** Installs Helm from conda-forge into the cache, once, and returns its path. */
export function installHelm() {
  const prefix = join(cacheFolder(), 'helm');
  const helm = join(prefix, 'bin/helm');
  const conda = 'create --yes --quiet --override-channels --channel conda-forge kubernetes-helm'.split(' ');
  if (!existsSync(helm)) execFileSync('micromamba', [...conda, `--prefix=${prefix}`]);
  return helm;
}
