import type { CleanupEntry, Finding, Machine, ResultOf, WorkflowName } from '../../client/index.js';
import { print, printJson, say, table, warn } from './terminal.js';

/** What a command prints: the results of its workflows, joined. One machine is a list too, so scripts see one shape. */
export interface Results {
  machines?: Machine[];
  resources?: CleanupEntry[];
  findings?: Finding[];
  warnings?: string[];
}

export function joinResults(results: ResultOf<WorkflowName>[]): Results {
  const joined: Record<string, unknown> = {};
  for (const result of results) {
    for (const [key, value] of Object.entries('instanceId' in result ? { machines: [result] } : result)) {
      joined[key] = Array.isArray(value) ? [joined[key] ?? [], value].flat() : value;
    }
  }
  return joined;
}

export function printResults(results: Results, { json }: { json?: boolean }): void {
  const { machines, resources, findings, warnings = [] } = results;
  warn([...warnings, ...(machines ?? []).flatMap(({ name, warnings }) => warnings.map((one) => `${name}: ${one}`))]);
  if (json) {
    printJson(results);
    return;
  }
  if (machines) printOr('No machines.', machineTable(machines));
  if (resources) printOr('Nothing to remove.', cleanupTable(resources));
  if (findings) printOr('No findings.', findingTable(findings));
}

export function machineTable(machines: Machine[]): string[] {
  return tableOf(
    ['NAME', 'STATE', 'INSTANCE', 'TYPE', 'ZONE', 'ADDRESSES'],
    machines.map(({ name, state, instanceId, instanceType, availabilityZone, addresses }) => {
      const ips = addresses.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address);
      return [name, state, instanceId, instanceType, availabilityZone, ips.join(',')];
    }),
  );
}

export function cleanupTable(resources: CleanupEntry[]): string[] {
  return tableOf(
    ['OUTCOME', 'KIND', 'MACHINE', 'ID', 'REASON'],
    resources.map(({ outcome, kind, machine, id, reason }) => [outcome, kind, machine, id, reason]),
  );
}

function findingTable(findings: Finding[]): string[] {
  const yesOrNo = (fixed?: boolean): string | undefined => (fixed === undefined ? undefined : fixed ? 'yes' : 'no');
  return tableOf(
    ['KIND', 'MACHINE', 'ID', 'FIXED', 'DETAIL'],
    findings.map(({ kind, machine, id, fixed, detail }) => [kind, machine, id, yesOrNo(fixed), detail]),
  );
}

/** Leaves out the columns that no row fills; with no rows, there are no lines. */
export function tableOf(header: string[], rows: (string | undefined)[][]): string[] {
  const filled = header.map((_, column) => rows.some((row) => row[column]));
  const keep = (row: (string | undefined)[]): string[] =>
    filled.flatMap((isFilled, column) => (isFilled ? [row[column] || '-'] : []));
  return rows.length > 0 ? table([header, ...rows].map(keep)) : [];
}

function printOr(whenEmpty: string, lines: string[]): void {
  if (lines.length > 0) print(lines);
  else say(whenEmpty);
}
