import { keyProblems } from '../../bootstrap/kubeadm/keys.js';
import { type ClusterKeys, clusterKeysSchema } from '../../contract/schemas/kubernetes.js';
import { schemaProblems } from '../../contract/validation/parse.js';
import type { Field } from './field.js';
import { nameOf } from './objects.js';
import type { ManifestProblem } from './problems.js';
import { bytesOf, fieldOf, type Findings } from './secrets.js';
import { CLUSTER_LABEL } from './selectors.js';

// A cluster's keys, as the Secrets in which Cluster API keeps them.

const REQUIRED = ['ca', 'etcd', 'proxy', 'sa'];
const SECRET_KEYS = { certificate: 'tls.crt', key: 'tls.key' };

/** Returns nothing if the files hold none of the Secrets, or if they have a problem. */
export function readKeys(cluster: string, findings: Findings): { value: ClusterKeys; origin: Field } | undefined {
  const { problems } = findings;
  const secrets = new Map<string, Field>();
  for (const suffix of Object.keys(clusterKeysSchema.shape)) {
    const secret = findings.take('Secret', `${cluster}-${suffix}`);
    if (secret) secrets.set(suffix, secret);
  }
  const [first] = secrets.values();
  if (!first) return undefined;
  const absent = REQUIRED.filter((suffix) => !secrets.has(suffix)).map((suffix) => `${cluster}-${suffix}`);
  if (absent.length > 0) {
    problems.push(
      nameOf(first).problem(`is one of the cluster's keys, which go together. The files lack ${absent.join(', ')}`),
    );
    return undefined;
  }

  const pem = (secret: Field, key: string): string | undefined =>
    bytesOf(secret, key, problems).toString() || undefined;
  const pairs = [...secrets].map(([suffix, secret]) => [
    suffix,
    { certificate: pem(secret, 'tls.crt'), key: pem(secret, 'tls.key') },
  ]);
  const keys = Object.fromEntries(pairs) as ClusterKeys;
  const inShape = schemaProblems(clusterKeysSchema, keys);
  const found = (inShape.length > 0 ? inShape : keyProblems(keys)).map(({ path, message }): ManifestProblem => {
    const [suffix, part] = path.split('.') as [string, keyof typeof SECRET_KEYS | undefined];
    const secret = secrets.get(suffix) ?? first;
    return part
      ? fieldOf(secret, SECRET_KEYS[part]).problem(message)
      : secret.problem(`Secret ${cluster}-${suffix} ${message}`);
  });
  problems.push(...found);
  return found.length === 0 ? { value: keys, origin: first } : undefined;
}

export function secretsOf(cluster: string, keys: Partial<ClusterKeys>): object[] {
  return Object.entries(keys).map(([suffix, { certificate, key }]) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `${cluster}-${suffix}`, labels: { [CLUSTER_LABEL]: cluster } },
    type: 'cluster.x-k8s.io/secret',
    data: { [SECRET_KEYS.certificate]: btoa(certificate), [SECRET_KEYS.key]: key && btoa(key) },
  }));
}
