import { Document, visit } from 'yaml';
import type {
  CleanupEntry,
  Finding,
  Machine,
  PoolSummary,
  ResultOf,
  Snapshot,
  WorkflowName,
} from '../../client/index.js';
import { uniqueBy } from '../../contract/core/lists.js';
import type { Flags } from '../flags.js';
import { checkLines, descriptionLines, disruptionLine } from './diagnosis.js';
import { planLines } from './plan.js';
import { age, byName, paragraphs, print, printable, printJson, say, tableOf, warn } from './terminal.js';

type Reports = ResultOf<'planCluster'> & ResultOf<'auditCluster'> & ResultOf<'checkAccount'>;
type Removals = ResultOf<'deleteBootstrapBucket'> & ResultOf<'releaseMachines'>;

/** What a command prints: the results of its workflows, joined. One machine is a list too, so scripts see one shape. */
export interface Results extends Partial<Reports & Removals> {
  machines?: (Machine | ResultOf<'describeMachine'>)[];
  pools?: PoolSummary[];
  snapshot?: Snapshot;
  snapshots?: Snapshot[];
}

export function joinResults(results: ResultOf<WorkflowName>[]): Results {
  const joined: Record<string, unknown> & Results = {};
  for (const result of results) {
    for (const [key, value] of Object.entries('instanceId' in result ? { machines: [result] } : result)) {
      joined[key] = Array.isArray(value) ? [joined[key] ?? [], value].flat() : value;
    }
  }
  // An apply returns the whole cluster, with the machines of a create that ran beside it.
  const { machines, changes } = joined;
  return machines && changes && results.length > 1
    ? { ...joined, machines: uniqueBy(machines, ({ name }) => name) }
    : joined;
}

export function printResults(results: Results, flags: Flags): void {
  const { machines, resources, findings, snapshots, omissions = [] } = results;
  const warnings = (results.warnings ?? []).filter((warning) => flags.json === true || !omissions.includes(warning));
  warn([...warnings, ...(machines ?? []).flatMap(({ name, warnings }) => warnings.map((one) => `${name}: ${one}`))]);
  const whenEmpty =
    (resources && 'Nothing to remove.') ??
    (findings && 'No findings.') ??
    (snapshots && 'No snapshots.') ??
    'No machines.';
  report(results, flags, () => resultLines(results, flags), whenEmpty);
}

function resultLines(results: Results, { output, showsMembers = false }: Flags): string[] {
  const isWide = output === 'wide';
  const { machines, pools = [], resources = [], findings = [], changes, refusals = [], checks, account = '' } = results;
  // A pool can have thousands of members, so only its summary is shown unless they are asked for.
  const isShown = (machine: Machine): boolean =>
    isWide || showsMembers || !pools.some(({ name }) => name === machine.pool);
  const sections = [
    snapshotTable(results.snapshot ? [results.snapshot] : (results.snapshots ?? []), isWide),
    changes && !machines ? planLines(changes, results.omissions) : [],
    refusals.map((refusal) => `An apply would be refused: ${refusal}`),
    ...(machines ?? []).map((machine) => ('hints' in machine ? descriptionLines(machine) : [])),
    machineTable(
      (machines ?? []).filter((machine) => !('hints' in machine) && isShown(machine)),
      isWide,
    ),
    poolTable(pools),
    showsMembers ? lossTable(pools) : [],
    tableOf(
      ['RELEASED', 'INSTANCE'],
      (results.released ?? []).map(({ name, instanceId }) => [name, instanceId]),
    ),
    cleanupTable(resources),
    tableOf(
      ['WOULD DELETE', 'MACHINE', 'ID'],
      (results.wouldDelete ?? []).map(({ kind, machine, id }) => [kind, machine, id]),
    ),
    findingTable(findings),
    checks ? checkLines(account, checks) : [],
    showsMembers ? [] : shortfallLine(pools),
  ];
  return paragraphs(sections);
}

function shortfallLine(pools: PoolSummary[]): string[] {
  const short = pools.filter(({ running, replicas }) => running < replicas);
  const parts = short.map(
    ({ name, running, replicas }) => `pool ${name} has ${running} of ${replicas} members running`,
  );
  return parts.length > 0 ? [`Still short: ${parts.join(', ')}.`] : [];
}

function lossTable(pools: PoolSummary[]): string[] {
  return tableOf(
    ['LOST', 'AGO', 'REASON'],
    pools.flatMap(({ losses }) =>
      losses.map(({ name, at, reason, keptVolumeIds }) => [
        name,
        age(at),
        keptVolumeIds ? `${reason}, and left ${keptVolumeIds.join(', ')}` : reason,
      ]),
    ),
  );
}

export function machineTable(machines: Machine[], isWide = false): string[] {
  const header = ['NAME', 'STATE', 'INSTANCE', 'TYPE', 'ZONE', 'ADDRESSES', 'ROLE', 'MARKET', 'IMAGE', 'AGE'];
  return tableOf(
    [...header, 'DISRUPTIONS', ...(isWide ? ['POOL', 'PHASE', 'SUBNET', 'PROVIDER-ID'] : [])],
    machines.toSorted(byName).map((machine) => {
      const { name, state, phase, instanceId, instanceType, availabilityZone, addresses, launchedAt } = machine;
      const ips = addresses.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address);
      return [
        ...[name, instanceId ? state : (phase ?? state), instanceId, instanceType, availabilityZone, ips.join(',')],
        ...[machine.role, machine.marketType, machine.imageId, launchedAt && age(launchedAt)],
        machine.disruptions?.map(disruptionLine).join('; '),
        ...[machine.pool, phase, machine.subnetId, machine.providerID],
      ];
    }),
  );
}

export function poolTable(pools: PoolSummary[]): string[] {
  return tableOf(
    ['POOL', 'RUNNING', 'OUTDATED', 'MEMBERS', 'DETAIL'],
    pools.toSorted(byName).flatMap(({ name, replicas, running, outdated, makeup, detail }) => {
      const [first, ...others] = makeup.map(
        ({ count, instanceType, marketType, availabilityZone }) =>
          `${count} ${instanceType} ${marketType} in ${availabilityZone}`,
      );
      const row = [name, `${running}/${replicas}`, outdated ? String(outdated) : '', first, detail];
      return [row, ...others.map((part) => [' ', ' ', outdated ? ' ' : '', part, detail && ' '])];
    }),
  );
}

export function snapshotTable(snapshots: Snapshot[], isWide = false): string[] {
  return tableOf(
    ['SNAPSHOT', 'AGE', 'VERSION', 'SIZE', 'REASON', ...(isWide ? ['REVISION', 'FILE'] : [])],
    snapshots.map(({ id, takenAt, kubernetesVersion, bytes, reason, revision, s3Uri }) => [
      ...[id, age(takenAt), kubernetesVersion, `${(bytes / 1e6).toFixed(1)} MB`, reason],
      ...[String(revision), s3Uri],
    ]),
  );
}

/** The verb for each kind of resource whose removal is not a delete. */
const REMOVED: Record<string, string | undefined> = {
  instance: 'terminated',
  target: 'deregistered',
  'classic-target': 'deregistered',
  address: 'released',
  host: 'released',
  tags: 'removed',
};

export function cleanupTable(resources: CleanupEntry[]): string[] {
  return tableOf(
    ['OUTCOME', 'KIND', 'MACHINE', 'ID', 'REASON'],
    resources
      .toSorted((a, b) => byName({ name: a.machine ?? '' }, { name: b.machine ?? '' }))
      .map(({ outcome, kind, machine, id, reason }) => [
        (outcome === 'deleted' && REMOVED[kind]) || outcome,
        ...[kind, machine, id, reason],
      ]),
  );
}

function findingTable(findings: Finding[]): string[] {
  const yesOrNo = (fixed?: boolean): string | undefined => (fixed === undefined ? undefined : fixed ? 'yes' : 'no');
  return tableOf(
    ['KIND', 'MACHINE', 'ID', 'FIXED', 'DETAIL'],
    findings.map(({ kind, machine, id, fixed, detail }) => [kind, machine, id, yesOrNo(fixed), detail]),
  );
}

/** Prints a command's result: as data if a program asked, and otherwise as lines for a person. */
export function report(data: object, flags: Flags, lines: () => string[], whenEmpty?: string): void {
  if (flags.json) {
    printData(data, flags);
    return;
  }
  const shown = lines();
  print(shown);
  if (shown.length === 0 && whenEmpty) say(whenEmpty);
}

export function printData(data: object, { output }: Flags): void {
  if (output === 'yaml') print(asYaml(data).trimEnd().split('\n'));
  else printJson(data);
}

function asYaml(data: object): string {
  // Many readers still take YAML 1.1, where a bare `no` or `1:30` is not text.
  const document = new Document(data, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      // `print` escapes control characters, and YAML reads an escape only in double quotes.
      if (typeof node.value === 'string' && printable(node.value) !== node.value) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}
