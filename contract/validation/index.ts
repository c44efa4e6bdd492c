import { type Problem, RequestError } from '../failures.js';
import { uniqueBy } from '../lists.js';
import { clusterSchema } from '../schemas/cluster.js';
import { type RequestOf, requestSchemas, type WorkflowName } from '../schemas/requests.js';
import { dataSourceProblems, machineRuleProblems } from './machine-rules.js';
import { isObject, schemaProblems, soundFields, under, withoutBlanks } from './parse.js';

/** Checks a workflow's argument, and throws one `RequestError` that lists all that is wrong with it. */
export function parseRequest<W extends WorkflowName>(workflow: W, input: unknown): RequestOf<W> {
  const request = withoutBlanks(input);
  const problems = [...schemaProblems(requestSchemas[workflow], request), ...ruleProblems(workflow, request)];
  if (problems.length > 0) throw new RequestError(distinct(problems));
  return request as RequestOf<W>;
}

/** Moves a problem with one machine's request to where that field is in a `createMachines` request. */
export function inBatch(problem: Problem, index: number, hasOwnBootstrap: boolean): Problem {
  const isShared = /^cluster\b/.test(problem.path) || (/^bootstrap\b/.test(problem.path) && !hasOwnBootstrap);
  return isShared ? problem : { ...problem, path: `machines[${index}].${problem.path}` };
}

export function distinct(problems: Problem[]): Problem[] {
  return uniqueBy(problems, ({ path, message }) => `${path}\n${message}`);
}

function ruleProblems(workflow: WorkflowName, request: unknown): Problem[] {
  if (!isObject(request)) return [];
  if (workflow === 'createMachines') return batchProblems(request);
  if (workflow !== 'createMachine') return [];
  return [
    ...dataSourceProblems(request.bootstrap),
    ...machineRuleProblems(request, soundFields(clusterSchema, request.cluster)),
  ];
}

function batchProblems({ cluster, machines, bootstrap: shared }: Record<string, unknown>): Problem[] {
  const soundCluster = soundFields(clusterSchema, cluster);
  const names = new Set<unknown>();
  const problems = (Array.isArray(machines) ? machines : []).flatMap((machine: unknown, index) => {
    if (!isObject(machine)) return [];
    const bootstrap = machine.bootstrap ?? (machine.adopt ? undefined : shared);
    const repeated = typeof machine.name === 'string' && names.has(machine.name);
    names.add(machine.name);
    return [
      ...(repeated ? under(`machines[${index}]`, [{ path: 'name', message: 'is used twice' }]) : []),
      ...[
        ...dataSourceProblems(machine.bootstrap),
        ...machineRuleProblems({ ...machine, cluster, bootstrap }, soundCluster),
      ].map((problem) => inBatch(problem, index, bootstrap === machine.bootstrap)),
    ];
  });
  return [...dataSourceProblems(shared), ...problems];
}
