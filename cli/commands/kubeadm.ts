import { stringify } from 'yaml';
import { generateClusterKeys } from '../../bootstrap/kubeadm/keys.js';
import { type KubeadmSpec, readKubeadmSpec } from '../../bootstrap/kubeadm/spec.js';
import { checkBootstrapData } from '../../client/manifests/data-checks.js';
import { secretsOf } from '../../client/manifests/keys.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { ManifestError } from '../../client/manifests/problems.js';
import { renderOffline } from '../../client/manifests/rendered.js';
import { usageError } from '../exit.js';
import { loadFiles, requireFiles } from '../files.js';
import type { Flags } from '../flags.js';
import { problemLine } from '../output/failure.js';
import { isInteractive, print, say, warn } from '../output/terminal.js';

export async function render(flags: Flags & { join?: boolean }, [name = '']: string[]): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  const { missing } = manifests.validate();
  const [machine] = manifests.machinesSoFar();
  const bootstrap = (flags.join ? machine?.joinBootstrap : undefined) ?? machine?.bootstrap;
  const data = bootstrap?.text?.length ? bootstrap.text : bootstrap?.insecureText;
  if (machine?.adopt) throw usageError(`${name} adopts an instance, which has already booted.`);
  if (!data && (bootstrap?.sealed ?? bootstrap?.s3Uri)) throw usageError(`The data of ${name} is sealed or in S3.`);
  const isKubeadm = bootstrap?.format === 'kubeadm';
  if (!machine || !data || (isKubeadm && !machine.kubernetesVersion)) throw new ManifestError(missing);

  if (isKubeadm) {
    warn([...(await checkBootstrapData(manifests)), ...missing.filter(({ option }) => !option).map(problemLine)]);
    const starts = !flags.join && name === manifests.firstMaster;
    printAsItIs(renderOffline(data, manifests.requestSoFar().cluster, machine, { starts }).data);
  } else {
    say(`${name} is given this data, so none is made for it.`);
    printAsItIs(Buffer.from(data));
  }
}

/** A file or a pipe gets every byte. A terminal gets no control characters. */
function printAsItIs(data: Buffer): void {
  if (isInteractive(process.stdout)) print(data.toString().trimEnd().split('\n'));
  else process.stdout.write(data);
}

export async function secrets(flags: Flags): Promise<void> {
  const manifests = await loadFiles(flags);
  const { name } = manifests.cluster();
  if (manifests.keys)
    throw usageError(`The files already hold the keys of ${name}. New keys would not fit that cluster.`);
  const settings = clusterConfigurationIn(manifests);
  const { etcd, ...others } = await generateClusterKeys(settings);
  const isExternal = settings?.etcd?.external !== undefined;
  const documents = secretsOf(name, isExternal ? others : { etcd, ...others });
  print(documents.flatMap((secret) => ['---', ...stringify(secret, { lineWidth: 0 }).trimEnd().split('\n')]));
  say('Keep these safe: they give full access to the cluster. They fit only a cluster that has not yet had a master.');
  if (isExternal) say(`Add your etcd's own Secrets, ${name}-etcd and ${name}-apiserver-etcd-client.`);
}

function clusterConfigurationIn(manifests: LoadedManifests): KubeadmSpec['clusterConfiguration'] {
  const { bootstrap } = manifests.machinesSoFar().find(({ role }) => role === 'control-plane') ?? {};
  if (bootstrap?.format !== 'kubeadm' || !bootstrap.text) return undefined;
  return readKubeadmSpec(Buffer.from(bootstrap.text), 'control-plane').clusterConfiguration;
}
