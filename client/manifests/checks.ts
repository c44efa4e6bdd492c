import { type Problem, RequestError } from '../../contract/core/failures.js';
import { requestSchemas, type WorkflowName } from '../../contract/schemas/requests.js';
import { checkInput, type InputOf } from '../inputs.js';
import { plannedSubnetProblem } from './aws-cluster.js';
import { dataIn, missingDataProblem } from './bootstrap.js';
import type { Contents } from './contents.js';
import { asDraft, type Draft, type EntryDraft, isAdopted, isSet, isTrue, Resolved, withinEntry } from './draft.js';
import { isKubeadm, withKubeadmData } from './generated.js';
import { NO_ENDPOINT } from './kubernetes.js';
import type { OptionName } from './options.js';
import { placement, placementProblems } from './placement.js';
import type { ManifestProblem } from './problems.js';

export interface Checked<W extends WorkflowName> {
  /** Set only if the engine would accept the request. */
  request?: InputOf<W>;
  resolved: Resolved;
  /** What is wrong with what the files hold. */
  problems: ManifestProblem[];
  /** What the files lack, and options or more files can supply. */
  missing: ManifestProblem[];
}

/** The option that can supply each field that files may leave out. */
const SUPPLIED_BY = new Map<string, OptionName>([
  ['cluster.name', 'cluster.name'],
  ['cluster.region', 'cluster.region'],
  ['cluster.s3Bucket', 'cluster.s3Bucket'],
  ['role', 'role'],
  ['kubernetesVersion', 'kubernetesVersion'],
  ['bootstrap', 'bootstrap'],
  ['spec.subnet', 'cluster.subnets'],
  ['spec.ami.id', 'kubernetesVersion'],
]);

/** Runs the engine's own checks on a request for the files' cluster, and gives each problem its place in the files. */
export function checkRequest<W extends WorkflowName>(
  workflow: W,
  fields: Draft,
  { cluster, inventory }: Contents,
  describeAbsence: (problem: Problem) => ManifestProblem[] = () => [],
): Checked<W> {
  const resolved = new Resolved({ ...fields, cluster: cluster.fields }, requestSchemas[workflow]);
  const problems = [...inventory.problems, ...cluster.problems, ...resolved.explain([])];
  const checked: Checked<W> = { resolved, problems, missing: [...cluster.missing] };
  try {
    checked.request = checkInput(workflow, resolved.value);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    for (const problem of error.problems.filter(({ path }) => !resolved.hasVariable(path))) {
      const option = optionFor(problem.path, resolved.valueAt(problem.path));
      const located = { ...resolved.locate(problem), ...(option && { option }) };
      // A document that describes the cluster, or a machine's role, is expected to be complete.
      const mayComeLater = problem.path.startsWith('cluster.') ? !cluster.isDescribed : option !== 'role';
      if (problem.path === NO_ENDPOINT.path && isBlank(resolved.valueAt(problem.path))) {
        checked.missing.push(NO_ENDPOINT);
      } else if (option && option !== 'adopt' && mayComeLater) {
        const better = describeAbsence(problem);
        checked.missing.push(...(better.length > 0 ? better : [located]));
      } else {
        problems.push(located);
      }
    }
  }
  return checked;
}

function optionFor(path: string, value: unknown): OptionName | undefined {
  if (/^machines\[\d+]\.spec\.(providerID|instanceID)$/.test(path)) return 'adopt';
  return isBlank(value) ? SUPPLIED_BY.get(withinEntry(path)) : undefined;
}

/** Whether a value is absent or empty. A bootstrap with only a `format` or a `ttl` has no data, so it is blank too. */
function isBlank(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return (value ?? '') === '';
  return Object.entries(value).every(([key, member]) => key === 'format' || key === 'ttl' || isBlank(member));
}

/** Builds and checks a request for these machines and pools, with `settings` at its top level. */
export function checkEntries<W extends 'createMachines' | 'applyCluster' | 'planCluster'>(
  workflow: W,
  entries: EntryDraft[],
  contents: Contents,
  settings: Draft = {},
): Checked<W> {
  const { cluster, kubernetes, given, generated } = contents;
  const generates = workflow !== 'planCluster' || lackingForKubeadm(contents).length === 0;
  const usable = entries.filter(({ missing }) => !missing);
  const lists = { machines: usable.filter(({ isPool }) => !isPool), pools: usable.filter(({ isPool }) => isPool) };
  const byPath = new Map<string, EntryDraft>();
  const lacking: EntryDraft[] = [];
  const problems: ManifestProblem[] = [];
  const missing = entries.flatMap((entry) => entry.missing ?? []);

  const build = (list: keyof typeof lists): Draft[] =>
    lists[list].map((entry, index) => {
      const fields = withOptions(entry, contents);
      if (isTrue(fields.adopt)) return fields;
      const placed = { ...fields, ...placement(entry, cluster) };
      problems.push(...placementProblems(entry, cluster));
      const data = generates ? generated.data.get(entry) : undefined;
      if (data) {
        problems.push(...data.findings.problems);
        missing.push(...data.findings.missing);
        return withKubeadmData(placed, entry, data);
      }
      const [bootstrap, joinBootstrap] = [given.choose(entry), given.chooseJoin(entry)];
      byPath.set(`${list}[${index}].bootstrap`, entry);
      problems.push(...given.problemsIn(bootstrap), ...given.problemsIn(joinBootstrap));
      if (!dataIn(bootstrap)) lacking.push(entry);
      const isLeftOut = workflow === 'planCluster' && asDraft(bootstrap) && !dataIn(bootstrap);
      return { ...placed, bootstrap: isLeftOut ? undefined : bootstrap, joinBootstrap };
    });
  const request = { machines: build('machines'), pools: workflow === 'createMachines' ? undefined : build('pools') };

  const usesKubeadm = [...request.machines, ...(request.pools ?? [])].some(({ bootstrap }) => isKubeadm(bootstrap));
  const isForKubernetes = kubernetes && (usesKubeadm || (generates && isSet(cluster.fields.kubernetes)));
  const whole = isForKubernetes ? { ...contents, cluster: kubernetes.forLaunch().cluster } : contents;
  const checked = checkRequest(workflow, { ...request, ...settings }, whole, ({ path }) => {
    if (withinEntry(path) === 'spec.subnet') return cluster.subnets.map(plannedSubnetProblem);
    const entry = byPath.get(path);
    return [(entry && missingDataProblem(entry, lacking)) ?? []].flat();
  });

  const isWhole = usable.length > 0 && usable.length === entries.length;
  const unusedData = isWhole ? given.unusedOptions() : [];
  return {
    ...checked,
    problems: [...checked.problems, ...contents.problems, ...problems, ...unusedData],
    missing: [...checked.missing, ...missing],
  };
}

/** What the files lack to make bootstrap data. A plan needs no data, so it then goes without. */
export function lackingForKubeadm({ kubernetes, generated }: Contents): ManifestProblem[] {
  if (generated.data.size === 0) return [];
  const ofSpecs = [...new Set(generated.data.values())].flatMap(({ findings }) => findings.missing);
  return kubernetes?.hasEndpoint ? [...ofSpecs, ...kubernetes.findings.missing] : [NO_ENDPOINT, ...ofSpecs];
}

function withOptions(entry: EntryDraft, { options }: Contents): Draft {
  const { fields, isPool } = entry;
  const { role = fields.role, kubernetesVersion = fields.kubernetesVersion } = options;
  if (isPool) return { ...fields, kubernetesVersion };
  const adoption = isAdopted(entry, options) ? { adopt: true, bootstrap: undefined, joinBootstrap: undefined } : {};
  return { ...fields, role, kubernetesVersion, ...adoption };
}
