import { parse, YAMLParseError } from 'yaml';
import { type Problem, RequestError } from '../../contract/core/failures.js';
import { groupBy } from '../../contract/core/lists.js';
import type { Role } from '../../contract/schemas/requests.js';
import { isObject, schemaProblems } from '../../contract/validation/parse.js';
import { readText, subjectFor } from '../text.js';
import { type Argument, canonicalSpec, isArguments, type KubeadmSpec, withoutEmpties } from './canonical.js';
import { parseAdditionalConfig, ruleProblems } from './rules.js';
import { kubeadmSpecSchema, type WrittenSpec } from './schema.js';

export { type KubeadmSpec, kubeadmSpecSchema };

/** What is wrong with a KubeadmConfigSpec, at paths within it. No message quotes a value. */
export function kubeadmSpecProblems(value: unknown, role: Role): Problem[] {
  const written = withoutEmpties(value);
  const problems = schemaProblems(kubeadmSpecSchema, written);
  return problems.length > 0 ? problems : ruleProblems(written as WrittenSpec, role);
}

/** Reads YAML or JSON. Every failure is a `RequestError`. */
export function readKubeadmSpec(data: Buffer, role: Role): KubeadmSpec {
  const value = parseSpec(readText(data, subjectFor('the kubeadm spec')));
  const problems = kubeadmSpecProblems(value, role);
  if (problems.length === 0) return canonicalSpec(withoutEmpties(value) as WrittenSpec, role);
  throw new RequestError(
    problems.map(({ path, message }) => ({ path: 'bootstrap', message: `${path || 'the kubeadm spec'}: ${message}` })),
  );
}

function parseSpec(text: string): unknown {
  try {
    return parse(text, { merge: true, logLevel: 'error' });
  } catch (error) {
    // The parser's message quotes the data, so only a position is taken from it.
    const line = error instanceof YAMLParseError ? error.linePos?.[0].line : undefined;
    throw RequestError.at('bootstrap', `the kubeadm spec is not valid YAML or JSON${line ? ` (line ${line})` : ''}`);
  }
}

/** These fields can only repeat what the cluster or the machine says: see `checkRepeatedFields`. */
const REPEATED = /^clusterConfiguration\.(networking|clusterName|kubernetesVersion|controlPlaneEndpoint)$/;

/** These are defaults only in some versions of Kubernetes, so the spec keeps them for kubeadm. */
const USUAL_VALUES = new Map<string, unknown>([
  ['clusterConfiguration.imageRepository', 'registry.k8s.io'],
  ['clusterConfiguration.featureGates.ControlPlaneKubeletLocalMode', true],
]);

type Part = [path: string, value: unknown];

/**
 * What a plan compares: a value for each readable path. Values may be secret, and paths are not. Instances' tags hold
 * digests of these, so they are a stored format.
 */
export function partsOf(spec: KubeadmSpec): Record<string, unknown> {
  const { files = [], users = [], ignition, ...rest } = spec;
  return Object.fromEntries([
    ...partsUnder('', {
      ...rest,
      ignition: { containerLinuxConfig: { additionalConfig: parseAdditionalConfig(spec) } },
    }),
    ...files.map(({ path, ...file }): Part => [`files.${path}`, file]),
    ...users.map(({ name, ...user }): Part => [`users.${name}`, user]),
    // The order of users decides their IDs.
    ...(users.length > 1 ? [['users', users.map(({ name }) => name)] satisfies Part] : []),
  ]);
}

function partsUnder(prefix: string, fields: Record<string, unknown>): Part[] {
  return Object.entries(fields).flatMap(([key, value]): Part[] => {
    const path = prefix + key;
    if (REPEATED.test(path) || USUAL_VALUES.get(path) === value) return [];
    if (isArguments(key)) return argumentParts(path, value as Argument[]);
    return isObject(value) ? partsUnder(`${path}.`, value) : [[path, value]];
  });
}

function argumentParts(path: string, list: Argument[]): Part[] {
  const byName = groupBy(list, ({ name }) => name);
  return [...byName].map(([name, all]) => [`${path}.${name}`, all.map(({ value = '' }) => value)]);
}
