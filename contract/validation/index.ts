import { type Problem, RequestError } from '../core/failures.js';
import { MAX_CLUSTER_BYTES } from '../core/limits.js';
import { jsonBytes, uniqueBy } from '../core/lists.js';
import { clusterSchema } from '../schemas/cluster.js';
import { type RequestOf, requestSchemas, type WorkflowName } from '../schemas/requests.js';
import { unsealedPathsIn, withoutSealedParts } from '../sealed-parts.js';
import { dataSourceProblems, machineRuleProblems } from './machine-rules.js';
import { isObject, schemaProblems, validFields, withoutBlanks } from './parse.js';
import { poolRuleProblems } from './pool-rules.js';
import { brokenRules } from './spec-rules.js';

const REQUIRED = 'is required';
const NOT_SEALED =
  "is refused, because it is not sealed. What was sent is on record in Temporal's history, so rotate any secret in it.";

/** Checks a workflow's argument, and throws one `RequestError` that lists all that is wrong with it. */
export function parseRequest<W extends WorkflowName>(workflow: W, input: unknown, known: Problem[] = []): RequestOf<W> {
  const request = withoutBlanks(input);
  const problems = [
    ...known,
    ...schemaProblems(requestSchemas[workflow], request),
    ...clusterProblems(request),
    ...ruleProblems(workflow, request),
  ];
  if (problems.length > 0) throw new RequestError(distinct(problems));
  return request as RequestOf<W>;
}

/** The worker's check, which also refuses unsealed text. That comes first, since the text is in the history by now. */
export function parseSealedRequest<W extends WorkflowName>(workflow: W, input: unknown): RequestOf<W> {
  const problems = unsealedPathsIn(input).map((path) => {
    const others = path.endsWith('.text') ? ', or s3Uri, or insecureText for data with no secrets' : '';
    return { path, message: `${NOT_SEALED} Send the output of \`millwright seal\`${others}` };
  });
  return parseRequest(workflow, input, problems);
}

export function distinct(problems: Problem[]): Problem[] {
  return uniqueBy(problems, ({ path, message }) => `${path}\n${message}`);
}

/** Moves a problem with one entry's request to where that field is in a request for many. */
export function inBatch(problem: Problem, index: number, hasOwnBootstrap: boolean, list = 'machines'): Problem {
  const isShared = /^cluster\b/.test(problem.path) || (/^bootstrap\b/.test(problem.path) && !hasOwnBootstrap);
  return isShared ? problem : { ...problem, path: `${list}[${index}].${problem.path}` };
}

function ruleProblems(workflow: WorkflowName, request: unknown): Problem[] {
  if (!isObject(request)) return [];
  switch (workflow) {
    case 'createMachine':
    case 'replaceMachine':
      return [
        ...dataSourceProblems(request.bootstrap),
        ...machineRuleProblems(request, validFields(clusterSchema, request.cluster)),
        ...brokenRules([[workflow === 'replaceMachine' && request.adopt, 'adopt', 'cannot go with a replacement']]),
      ];
    case 'createMachines':
    case 'applyCluster':
    case 'restoreCluster':
      return listProblems(request);
    case 'planCluster':
    case 'checkAccount':
      // These workflows launch none of the caller's machines, so they do not need bootstrap data.
      return listProblems(request).filter(({ path, message }) => !(path.endsWith('bootstrap') && message === REQUIRED));
    case 'replacePool':
      return dataSourceProblems(request.bootstrap);
    case 'completeBootstrap':
      return brokenRules([
        [!request.name && !request.names, 'name', REQUIRED],
        [request.name && request.names, 'names', 'cannot go with name'],
      ]);
    default:
      return [];
  }
}

function listProblems(request: Record<string, unknown>): Problem[] {
  const { cluster, bootstrap: shared } = request;
  const validCluster = validFields(clusterSchema, cluster);
  const { rollout } = validFields(requestSchemas.applyCluster, { rollout: request.rollout });
  const problems = Object.entries({ machines: machineRuleProblems, pools: poolRuleProblems }).flatMap(
    ([list, rules]) => {
      const names = new Set<unknown>();
      return (Array.isArray(request[list]) ? request[list] : []).flatMap((entry: unknown, index) => {
        if (!isObject(entry)) return [];
        const bootstrap = entry.bootstrap ?? (entry.adopt ? undefined : shared);
        const isRepeated = typeof entry.name === 'string' && names.has(entry.name);
        names.add(entry.name);
        return [
          ...brokenRules([[isRepeated, 'name', 'is used twice']]),
          ...dataSourceProblems(entry.bootstrap),
          ...rules({ ...entry, cluster, bootstrap }, validCluster, rollout),
        ].map((problem) => inBatch(problem, index, bootstrap === entry.bootstrap, list));
      });
    },
  );
  return [...dataSourceProblems(shared), ...problems];
}

function clusterProblems(request: unknown): Problem[] {
  const cluster = isObject(request) ? clusterSchema.safeParse(request.cluster).data : undefined;
  if (!cluster) return [];
  const { endpoint, addons, keys } = cluster.kubernetes ?? {};
  return brokenRules([
    [
      jsonBytes(withoutSealedParts(cluster)) > MAX_CLUSTER_BYTES,
      'cluster',
      `must be at most ${MAX_CLUSTER_BYTES} bytes of JSON`,
    ],
    [(addons ?? keys) && !endpoint, 'cluster.kubernetes.endpoint', REQUIRED],
    [
      cluster.snapshots && cluster.snapshots.s3Uri.split('/')[2] === cluster.s3Bucket?.name,
      'cluster.snapshots.s3Uri',
      'must not be in cluster.s3Bucket, which instances read from and which is deleted with the cluster',
    ],
  ]);
}
