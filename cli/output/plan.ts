import type { Change, FieldChange } from '../../client/index.js';
import { someOf } from '../../contract/core/lists.js';
import { byName, count, table } from './terminal.js';

const SIGNS = { create: '+', adopt: '<-', recover: '=', update: '~', scale: '~', replace: '-/+', delete: '-' };

export const isChange = ({ action }: Change): boolean => action !== 'none';

/** Each change with its fields, old and new, then what the plan leaves out, and then a count. */
export function planLines(changes: Change[], omissions: string[] = []): string[] {
  const shown = changes.filter(isChange).sort(byName);
  if (shown.length + omissions.length === 0) return ['No changes.'];

  const lines = shown.flatMap((change) => [
    `${SIGNS[change.action as keyof typeof SIGNS]} ${change.action} ${change.kind} ${change.name}`,
    ...notesOn(change).map((note) => `    ${note}`),
    ...table(change.fields.map((field) => [`    ${field.path}:`, fieldChange(field, change.action)])),
  ]);
  const tally = Object.keys(SIGNS).flatMap((wanted) => {
    const { length } = shown.filter(({ action }) => action === wanted);
    return length > 0 ? [`${length} to ${wanted}`] : [];
  });
  const unchanged = changes.length > shown.length ? [`${changes.length - shown.length} unchanged`] : [];
  const summary = [...tally, ...unchanged].join(', ') || 'nothing to make';
  return [...lines, ...omissions.map((omission) => `! ${omission}`), '', `Plan: ${summary}.`];
}

function notesOn({ kind, action, instanceId, replaces, deletesFirst, destroys = [] }: Change): string[] {
  const volumes = destroys.map(({ volumeId, deviceName }) => `${volumeId} (${deviceName})`);
  return [
    instanceId && `It takes over instance ${instanceId}, and leaves it as it is.`,
    action === 'recover' && 'Its record is made again. Nothing is launched.',
    replaces && `It replaces ${count(replaces, 'member')}.`,
    deletesFirst && kind === 'machine' && 'The old instance goes first: the new one needs its network interfaces.',
    deletesFirst && kind === 'pool' && 'Old members go first, since maxSurge is 0.',
    volumes.length > 0 && `It destroys ${count(volumes.length, 'data volume')}: ${someOf(volumes, 10, ', ')}.`,
  ].filter((note) => typeof note === 'string');
}

function fieldChange({ from, to }: FieldChange, action: Change['action']): string {
  const shown = (value: unknown): string => (value === undefined ? '(none)' : JSON.stringify(value));
  if (action === 'create') return shown(to);
  if (action === 'delete') return shown(from);
  if (action === 'adopt') return `${shown(from)}, and the request says ${shown(to)}`;
  // Bootstrap data is never shown.
  return from === undefined && to === undefined ? 'differs' : `${shown(from)} -> ${shown(to)}`;
}
