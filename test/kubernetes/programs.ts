import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const OLD_VERSION = 'v1.33.4';
export const NEW_VERSION = 'v1.34.3';
export const ETCD_TAG = '3.5.16-0';

/** Not in the user's cache: a host runs as a user that cannot enter a home folder. A changed recipe gets a new folder. */
export const PROGRAMS = `/var/tmp/millwright-kubernetes-${sha256(readFileSync(new URL(import.meta.url))).slice(0, 8)}`;

export const KUBECTL = join(PROGRAMS, NEW_VERSION, 'bin/kubectl');
export const ETCDCTL = join(PROGRAMS, 'debian/usr/bin/etcdctl');

const PAUSE = `#include <signal.h>
#include <unistd.h>
static void stop(int number) { _exit(0); }
int main(void) { signal(SIGTERM, stop); for (;;) pause(); }`;

function sha256(bytes: Buffer) {
  return createHash('sha256').update(bytes).digest('hex');
}

function shell(script: string, cwd = PROGRAMS, input = '') {
  mkdirSync(cwd, { recursive: true });
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  return execFileSync('sh', ['-ec', script], { cwd, input, env, encoding: 'utf8', stdio: 'pipe' });
}

/** Installs Kubernetes from conda-forge, and containerd and etcd from Debian, once. */
export function installPrograms() {
  if (existsSync(join(PROGRAMS, 'images.tar'))) return;
  console.log(`Installing Kubernetes in ${PROGRAMS}. This happens once.`);
  rmSync(PROGRAMS, { recursive: true, force: true });
  installFromDebian();
  const conda = 'micromamba create --yes --quiet --no-deps --override-channels --channel conda-forge --prefix';
  for (const version of [OLD_VERSION, NEW_VERSION]) {
    const packages = ['server', 'node', 'client'].map((part) => `kubernetes-${part}=${version.slice(1)}`);
    shell(`${conda} ${join(PROGRAMS, version)} ${packages.join(' ')}`);
  }
  shell(`${conda} ${join(PROGRAMS, 'cni')} cni-plugins`);
  writeContainerSpec();
  buildImages();
}

/** kubeadm's probes need etcd 3.5, which Debian has from trixie on. */
function installFromDebian() {
  const trixie =
    'apt-get -o Dir::Etc::SourceList=$PWD/trixie.list -o Dir::Etc::SourceParts=none -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD';
  shell(
    `apt-get update -qq
    apt-get install -y -qq --no-install-recommends debian-archive-keyring gcc iproute2 libc6-dev libseccomp2 openssl util-linux
    apt-get download containerd runc
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    echo "deb $mirror trixie main" >trixie.list
    mkdir -p lists/partial
    ${trixie} update -qq
    ${trixie} download etcd-server etcd-client
    for package in *.deb; do dpkg -x "$package" ../debian; done`,
    join(PROGRAMS, 'downloads'),
  );
  rmSync(join(PROGRAMS, 'downloads'), { recursive: true });
}

/** Every container has the programs and the system's libraries mounted. */
function writeContainerSpec() {
  const spec = JSON.parse(shell('debian/usr/bin/ctr oci spec'));
  // A user namespace may not raise its limits.
  delete spec.process.rlimits;
  for (const folder of [PROGRAMS, '/lib', '/lib64'])
    spec.mounts.push({ destination: folder, source: folder, type: 'bind', options: ['rbind'] });
  writeFileSync(join(PROGRAMS, 'container.json'), JSON.stringify(spec));
}

/** An image holds only `pause`, and a PATH that picks its version's programs. */
function buildImages() {
  const folder = join(PROGRAMS, 'images');
  shell('gcc -static -Os -x c -o pause - && tar -cf layer.tar pause && rm pause', folder, PAUSE);
  const rootfs = { type: 'layers', diff_ids: [`sha256:${sha256(readFileSync(join(folder, 'layer.tar')))}`] };
  const ofKubernetes = (version) =>
    ['apiserver', 'controller-manager', 'scheduler', 'proxy'].map((name) => `kube-${name}:${version}`);
  const tagsByPath = {
    [`${OLD_VERSION}/bin`]: ofKubernetes(OLD_VERSION),
    [`${NEW_VERSION}/bin`]: ofKubernetes(NEW_VERSION),
    'debian/usr/bin': [`etcd:${ETCD_TAG}`, 'pause:3.10', 'pause:3.10.1'],
  };
  const manifest = Object.entries(tagsByPath).map(([path, tags], index) => {
    const config = { Env: [`PATH=${join(PROGRAMS, path)}`], Cmd: ['/pause'] };
    writeFileSync(
      join(folder, `${index}.json`),
      JSON.stringify({ architecture: 'amd64', os: 'linux', config, rootfs }),
    );
    return { Config: `${index}.json`, RepoTags: tags.map((tag) => `registry.k8s.io/${tag}`), Layers: ['layer.tar'] };
  });
  writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest));
  shell('tar -cf ../images.part * && mv ../images.part ../images.tar', folder);
}
