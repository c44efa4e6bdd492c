import { isUtf8 } from 'node:buffer';
import { kubeadmSpecProblems, kubeadmSpecSchema } from '../../bootstrap/kubeadm/spec.js';
import type { Role } from '../../contract/schemas/requests.js';
import { asDraft, type Draft, type KubeadmConfig, ORIGIN, Resolved } from './draft.js';
import { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { duplicateProblems, envelopeProblems, nameOf, templateProblems, unknownMembers } from './objects.js';
import type { ManifestProblem } from './problems.js';
import { bytesOf, Findings, keysOf } from './secrets.js';

const CONTROL_PLANE_FIELDS = [
  ...['replicas', 'version', 'machineTemplate', 'infrastructureTemplate', 'kubeadmConfigSpec'],
  ...['rollout', 'rolloutAfter', 'rolloutBefore', 'remediationStrategy', 'remediation'],
  ...['rolloutStrategy', 'machineNamingStrategy', 'machineNaming', 'upgradeAfter'],
];

export function configOfControlPlane(object: Field | undefined): KubeadmConfig | undefined {
  if (object?.at('kind').text !== 'KubeadmControlPlane') return undefined;
  const spec = object.at('spec');
  const either = (beta2: Field, beta1: Field): Field => (beta2.isSet ? beta2 : beta1);
  const days = 'certificatesExpiryDays';
  return {
    object,
    role: 'control-plane',
    spec: spec.at('kubeadmConfigSpec'),
    fields: {
      kubernetesVersion: spec.at('version'),
      rolloutAfter: either(spec.at('rollout', 'after'), spec.at('rolloutAfter')),
      [days]: either(spec.at('rollout', 'before', days), spec.at('rolloutBefore', days)),
    },
  };
}

/** The KubeadmConfig or KubeadmConfigTemplate that a Machine's spec refers to. */
export function configOfMachine(machine: Field, role: Role, inventory: Inventory): KubeadmConfig | undefined {
  const reference = machine.at('bootstrap', 'configRef');
  const kind = reference.at('kind').text;
  if (kind !== 'KubeadmConfig' && kind !== 'KubeadmConfigTemplate') return undefined;
  const [object] = inventory.named(kind, reference.at('name').text);
  const spec = kind === 'KubeadmConfig' ? object?.at('spec') : object?.at('spec', 'template', 'spec');
  return object && spec && { object, role, spec, fields: { kubernetesVersion: machine.at('version') } };
}

/** Bootstrap data of the format kubeadm. */
export interface KubeadmData {
  bootstrap: Draft;
  isIgnition: boolean;
  findings: Findings;
}

/** Checks a spec, and fills in its Secrets. `${VAR}` stays, since the machine may be the one to expand it. */
export function readConfig(config: KubeadmConfig, inventory: Inventory): KubeadmData {
  const { object, role, spec } = config;
  const findings = new Findings(inventory);
  const draft = spec.isSet ? asDraft(spec) : { [ORIGIN]: spec };
  const filled = draft && {
    ...draft,
    files: mapItems(draft.files, (file) => withContent(file, findings)),
    users: mapItems(draft.users, (user) => withPassword(user, findings)),
    ...(object.at('metadata', 'ownerReferences').isSet &&
      object.at('kind').text === 'KubeadmConfig' &&
      withoutToken(spec)),
  };
  const resolved = new Resolved(filled ?? spec, kubeadmSpecSchema);
  findings.used.add(object);
  findings.problems.push(
    ...objectProblems(object, inventory),
    ...kubeadmSpecProblems(resolved.value, role).map((problem) => resolved.locate(problem)),
  );
  const bootstrap = { [ORIGIN]: spec, format: 'kubeadm', text: JSON.stringify(resolved.value) };
  return { bootstrap, isIgnition: spec.at('format').text === 'ignition', findings };
}

/** A spec that is misspelt or has lost its indentation would otherwise count as empty. */
function objectProblems(object: Field, inventory: Inventory): ManifestProblem[] {
  const kind = object.at('kind').text;
  if (kind !== 'KubeadmConfig' && kind !== 'KubeadmConfigTemplate')
    return unknownMembers(object.at('spec'), CONTROL_PLANE_FIELDS);
  return [
    ...envelopeProblems(object),
    ...duplicateProblems(inventory.named(kind, nameOf(object).text)),
    ...(kind === 'KubeadmConfigTemplate' ? templateProblems(object) : []),
  ];
}

/** Cluster API writes a machine's join token into the config that it made for it, and the token has long expired. */
function withoutToken(spec: Field): Draft {
  const join = spec.at('joinConfiguration');
  if (!join.at('discovery', 'bootstrapToken').isSet) return {};
  const discovery = { ...asDraft(join.at('discovery')), bootstrapToken: undefined };
  return { joinConfiguration: { ...asDraft(join), discovery } };
}

function mapItems(list: unknown, change: (item: Field) => unknown): unknown {
  return list instanceof Field && list.isList ? list.items.map(change) : list;
}

function withContent(file: Field, findings: Findings): unknown {
  const bytes = secretFor(file, 'content', findings);
  if (!bytes) return file;
  const encoding = file.at('encoding');
  const filled = { ...asDraft(file), contentFrom: undefined };
  if (isUtf8(bytes) && !bytes.includes(0)) return { ...filled, content: bytes.toString() };
  if (encoding.text?.includes('base64'))
    findings.problems.push(encoding.problem('says base64, and the Secret is binary'));
  return {
    ...filled,
    content: bytes.toString('base64'),
    encoding: encoding.text === 'gzip' ? 'gzip+base64' : 'base64',
  };
}

function withPassword(user: Field, findings: Findings): unknown {
  const bytes = secretFor(user, 'passwd', findings);
  return bytes ? { ...asDraft(user), passwdFrom: undefined, passwd: bytes.toString() } : user;
}

/** The bytes that the item's `<key>From` refers to, if it has that field. */
function secretFor(item: Field, key: string, findings: Findings): Buffer | undefined {
  const from = item.at(`${key}From`);
  if (!from.isSet) return undefined;
  const { problems } = findings;
  if (item.at(key).isSet) problems.push(from.problem(`cannot go with ${key}`));
  problems.push(...unknownMembers(from, ['secret']), ...unknownMembers(from.at('secret'), ['name', 'key']));
  const secret = findings.take('Secret', from.at('secret', 'name'));
  const wanted = from.at('secret', 'key');
  if (secret && keysOf(secret).includes(wanted.text ?? '')) return bytesOf(secret, wanted.text ?? '', problems);
  if (secret) problems.push(wanted.problem(`must be one of the Secret's keys: ${keysOf(secret).join(', ')}`));
  return Buffer.alloc(0);
}
