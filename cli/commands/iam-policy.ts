import type { MachineEntry } from '../../contract/schemas/requests.js';
import { MAX_POLICY_CHARACTERS, sizeOf } from '../../iam/documents.js';
import { featuresOf, IAM_FEATURES, type IamFeature } from '../../iam/features.js';
import { iamPolicies } from '../../iam/policy.js';
import type { Subject } from '../../iam/scope.js';
import { CommandError, usageError } from '../exit.js';
import { loadFiles } from '../files.js';
import type { Flags } from '../flags.js';
import { printJson, say } from '../output/terminal.js';

interface PolicyFlags extends Flags {
  feature?: string[];
  passRole?: string[];
  for?: 'worker' | 'controlPlane' | 'node' | 'assumeRole';
}

export async function iamPolicy(flags: PolicyFlags): Promise<void> {
  const asked = (flags.feature ?? []).map(knownFeature);
  const roles = flags.passRole?.map(validRole);
  const { cluster, machines = [] } = flags.file || flags.cluster ? await readSubject(flags) : {};
  const used = cluster ? featuresOf(cluster, machines) : [];
  const features = flags.file || flags.feature ? [...new Set([...used, ...asked])] : [...IAM_FEATURES];
  const { notes, ...policies } = iamPolicies({ features, cluster, machines, roles });

  say(`Features: ${features.join(', ') || 'none'}`);
  const document = flags.for ? policies[flags.for] : policies;
  if (!document) {
    const why =
      flags.for === 'assumeRole' ? 'Without cluster.identity, there is' : 'With these features, instances need';
    throw new CommandError('NotFound', `${why} no such policy.`);
  }
  if ((flags.for ?? 'worker') === 'worker') {
    for (const note of notes) say(note);
    if (policies.workerParts) {
      say(
        `The worker's policy has ${sizeOf(policies.worker)} characters, and a managed policy holds ` +
          `${MAX_POLICY_CHARACTERS}. Attach the ${policies.workerParts.length} in "workerParts" in its place, ` +
          'which are printed without --for.',
      );
    }
  }
  printJson(document);
}

async function readSubject(flags: Flags): Promise<Subject> {
  const manifests = await loadFiles(flags);
  const cluster = manifests.cluster();
  if (flags.file) manifests.validate();
  // Where data would be stored depends on its format, and the data itself is not needed.
  const machines = manifests.machinesSoFar().flatMap(({ bootstrap, joinBootstrap, ...machine }) =>
    [bootstrap, ...(joinBootstrap ? [joinBootstrap] : [])].map((data): MachineEntry => {
      const format = data?.format ?? (machine.spec.ignition ? 'ignition' : 'cloud-init');
      return machine.adopt ? machine : { ...machine, bootstrap: { format, s3Uri: data?.s3Uri } };
    }),
  );
  return { cluster, machines };
}

function knownFeature(name: string): IamFeature {
  const feature = IAM_FEATURES.find((known) => known === name);
  if (feature) return feature;
  throw usageError(`"${name}" is not a feature. They are: ${IAM_FEATURES.join(', ')}.`);
}

function validRole(role: string): string {
  if (/^(arn:[a-z-]+:iam::(\d{12}|\*):role\/)?[\w+=,.@/*-]+$/.test(role)) return role;
  throw usageError(`--pass-role: "${role}" is neither the name of a role nor its ARN.`);
}
