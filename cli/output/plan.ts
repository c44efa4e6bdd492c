import type { Change, FieldChange } from '../../client/index.js';
import { byName, table } from './terminal.js';

const SIGNS = { create: '+', update: '~', scale: '~', replace: '-/+', delete: '-' };

export const isChange = ({ action }: Change): boolean => action !== 'none';

/** Each change with its fields, old and new, and then a count. */
export function planLines(changes: Change[]): string[] {
  const shown = changes.filter(isChange).sort(byName);
  const lines = shown.flatMap(({ kind, name, action, fields, deletesFirst }) => [
    `${SIGNS[action as keyof typeof SIGNS]} ${action} ${kind} ${name}`,
    ...(deletesFirst ? ['    The old instance goes first: the new one needs its network interfaces.'] : []),
    ...table(fields.map((field) => [`    ${field.path}:`, fieldChange(field, action)])),
  ]);
  const tally = Object.keys(SIGNS).flatMap((wanted) => {
    const { length } = shown.filter(({ action }) => action === wanted);
    return length > 0 ? [`${length} to ${wanted}`] : [];
  });
  const unchanged = changes.length > shown.length ? [`${changes.length - shown.length} unchanged`] : [];
  return shown.length > 0 ? [...lines, '', `Plan: ${[...tally, ...unchanged].join(', ')}.`] : ['No changes.'];
}

function fieldChange({ from, to }: FieldChange, action: Change['action']): string {
  const shown = (value: unknown): string => (value === undefined ? '(none)' : JSON.stringify(value));
  if (action === 'create') return shown(to);
  if (action === 'delete') return shown(from);
  // What the engine has no record of, it can still tell from a digest.
  return from === undefined && to === undefined ? 'differs' : `${shown(from)} -> ${shown(to)}`;
}
