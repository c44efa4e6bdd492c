import type { Cluster } from '../../client/index.js';
import { featuresOf, IAM_FEATURES, type IamFeature, type IamPolicies, iamPolicies } from '../../iam/policy.js';
import { CommandError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { FileFlags } from '../flags.js';
import { printJson, say } from '../output/terminal.js';

interface PolicyFlags extends FileFlags {
  feature?: string[];
  for?: keyof IamPolicies;
}

export async function iamPolicy(flags: PolicyFlags): Promise<void> {
  const asked = (flags.feature ?? []).map(knownFeature);
  const { cluster, used } = flags.file || flags.cluster ? await readUse(flags) : { cluster: undefined, used: [] };
  const features = flags.file || flags.feature ? [...new Set([...used, ...asked])] : [...IAM_FEATURES];
  const policies = iamPolicies({ features, cluster });

  say(`Features: ${features.join(', ') || 'none'}`);
  const document = flags.for ? policies[flags.for] : policies;
  if (!document) {
    const why = flags.for === 'instance' ? 'With these features, instances need' : 'Without cluster.identity, there is';
    throw new CommandError('NotFound', `${why} no such policy.`);
  }
  printJson(document);
}

async function readUse(flags: FileFlags): Promise<{ cluster: Cluster; used: IamFeature[] }> {
  const manifests = await loadFiles(flags);
  const cluster = manifests.cluster();
  if (flags.file) manifests.validate();
  // Where data would be stored depends on its format, and the data itself is not needed.
  const machines = manifests.machinesSoFar().map(({ bootstrap, ...machine }) => {
    const format = bootstrap?.format ?? (machine.spec.ignition ? 'ignition' : 'cloud-init');
    return machine.adopt ? machine : { ...machine, bootstrap: { format, s3Uri: bootstrap?.s3Uri } };
  });
  return { cluster, used: featuresOf(cluster, machines) };
}

function knownFeature(name: string): IamFeature {
  const feature = IAM_FEATURES.find((known) => known === name);
  if (feature) return feature;
  throw new CommandError('InvalidRequest', `"${name}" is not a feature. They are: ${IAM_FEATURES.join(', ')}.`);
}
