import { execFile } from 'node:child_process';
import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';

export interface ImageConfig {
  User: string;
  WorkingDir: string;
  Env: string[];
  Entrypoint: string[];
  Cmd: string[];
}

const run = async (command: string, ...args: string[]) => (await promisify(execFile)(command, args)).stdout.trim();

const buildahIn =
  (scratch: string) =>
  (...args: string[]) =>
    run('buildah', '--storage-driver=overlay', `--root=${scratch}/storage`, `--runroot=${scratch}/run`, ...args);

/** Builds the Dockerfile with no image registry, keeping all in `scratch`. Returns the image's files and settings. */
export async function buildImage(scratch: string): Promise<{ root: string; config: ImageConfig }> {
  const buildah = buildahIn(scratch);
  await makeBase(buildah);
  await buildah('build', '--isolation=chroot', '--pull-never', ...(await npmMounts(scratch)), '--tag=millwright', '.');
  const root = await buildah('mount', await buildah('from', '--pull-never', 'millwright'));
  return { root, config: JSON.parse(await buildah('inspect', '--type=image', 'millwright')).OCIv1.config };
}

export async function removeImage(scratch: string) {
  await buildahIn(scratch)('rm', '--all');
  rmSync(scratch, { recursive: true });
}

/** Stands in for the base image. It too is a minimal Debian with Node and a user, and no Python or certificate authorities. */
async function makeBase(buildah: ReturnType<typeof buildahIn>) {
  const [, name, major, suite] = /^FROM (node:(\d+)[^-]*-(\w+)\S*)/m.exec(readFileSync('Dockerfile', 'utf8'));
  const base = await buildah('from', 'scratch');
  const root = await buildah('mount', base);
  await run('cp', '--archive', `${await run('sh', 'test/support/debian-root.sh', suite)}/.`, root);
  const conda = 'create --yes --quiet --always-copy --override-channels --channel conda-forge'.split(' ');
  await run('micromamba', ...conda, `--prefix=${root}/opt/node`, '--relocate-prefix=/opt/node', `nodejs=${major}`);
  for (const program of ['node', 'npm']) symlinkSync(`/opt/node/bin/${program}`, `${root}/usr/local/bin/${program}`);
  rmSync(`${root}/opt/node/include`, { recursive: true });
  await run('useradd', `--prefix=${root}`, '--uid=1000', '--create-home', 'node');
  await buildah('config', '--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', base);
  await buildah('commit', '--rm', base, `docker.io/library/${name}`);
}

/** Lends the build this machine's npm registry, authorities and cache, as mounts that the image does not keep. */
async function npmMounts(scratch: string) {
  const [registry, cache] = await Promise.all(['registry', 'cache'].map((key) => run('npm', 'config', 'get', key)));
  writeFileSync(`${scratch}/npmrc`, `registry=${registry}\ncafile=/root/ca.crt\nprefer-offline=true\naudit=false\n`);
  const authorities = process.env.NODE_EXTRA_CA_CERTS ?? '/etc/ssl/certs/ca-certificates.crt';
  const mounts = [`${scratch}/npmrc:/root/.npmrc:ro`, `${authorities}:/root/ca.crt:ro`, `${cache}:/root/.npm`];
  return mounts.map((mount) => `--volume=${mount}`);
}
