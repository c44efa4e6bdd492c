import { stripVTControlCharacters } from 'node:util';
import type { Check, ResultOf } from '../../client/index.js';
import { age, table } from './terminal.js';

type Description = ResultOf<'describeMachine'>;

export function descriptionLines(machine: Description): string[] {
  const { state, stateReason, statusChecks, events, targets, bootstrap, losses = [], launchedAt } = machine;
  const fields: Record<string, string | undefined | string[]> = {
    Name: machine.name,
    Role: machine.role,
    Pool: machine.pool,
    Phase: machine.phase,
    State: withNote(state, stateReason),
    Disruptions: machine.disruptions?.map(disruptionLine),
    Instance: machine.instanceId,
    Type: withNote(machine.instanceType, machine.marketType),
    Image: machine.imageId,
    Zone: withNote(machine.availabilityZone, machine.subnetId),
    Launched: launchedAt && `${launchedAt} (${age(launchedAt)} ago)`,
    Addresses: machine.addresses.map(({ type, address }) => withNote(address, type)),
    'Status checks': Object.entries(statusChecks).map(([check, status]) => `${check}: ${status}`),
    Events: events.map(({ code, description, notBefore }) => withNote(`${code}: ${description}`, notBefore)),
    Targets: targets.map(({ id, state, reason }) => `${withNote(state, reason)} in ${id}`),
    'Bootstrap data': bootstrapLine(bootstrap),
    "Pool's losses": losses.map(({ name, at, reason }) => `${name}, ${age(at)} ago: ${reason}`),
    Hints: machine.hints,
  };
  const rows = Object.entries(fields).flatMap(([label, values = []]) =>
    [values].flat().flatMap((value, index) => (value ? [[index === 0 ? `${label}:` : '', value]] : [])),
  );
  return [...table(rows), ...(machine.console === undefined ? [] : ['', 'Console:', ...consoleLines(machine.console)])];
}

export function disruptionLine({ reason, since, deadline }: NonNullable<Description['disruptions']>[number]): string {
  return `${reason}, for ${age(since)}${deadline ? `, ends at ${deadline}` : ''}`;
}

export function checkLines(account: string, checks: Check[]): string[] {
  const outcomes = ['ok', 'warning', 'failed', 'skipped'].map(
    (wanted) => `${checks.filter(({ outcome }) => outcome === wanted).length} ${wanted}`,
  );
  return [
    ...table([['OUTCOME', 'CHECK', 'DETAIL'], ...checks.map(({ outcome, name, detail }) => [outcome, name, detail])]),
    '',
    `Account ${account || 'unknown'}: ${outcomes.join(', ')}.`,
  ];
}

function withNote(text: string, note: string | undefined): string {
  return text && note ? `${text} (${note})` : text;
}

function bootstrapLine({ stored, store, expiresAt }: Description['bootstrap']): string {
  const words = [
    stored ? 'stored' : 'not stored',
    stored && store && `in ${store}`,
    stored && expiresAt && `until ${expiresAt}`,
  ];
  return words.filter(Boolean).join(' ');
}

/** A serial console is full of colors and carriage returns. */
export function consoleLines(text: string): string[] {
  return stripVTControlCharacters(text)
    .replaceAll('\t', '  ')
    .trimEnd()
    .split(/\r*\n|\r/);
}
