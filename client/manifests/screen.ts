import { lexYaml, parsingCost, type Token } from '../../bootstrap/yaml-tokens.js';
import { BUDGET, type Budget, MAX_DEPTH, MAX_ITEMS } from './limits.js';
import { fileError } from './problems.js';

export const TOO_DEEP = `is nested more than ${MAX_DEPTH} deep`;

const BLANK = ['space', 'newline', 'comment'];

interface PlacedToken extends Token {
  column: number;
}

/**
 * Refuses a file that would cost too much to parse, and returns its text. Unless `keepsAll`, the lists that the API
 * server writes become blank lines: they make up most of an export, and the loader never reads them.
 */
export function screen(file: string, text: string, budget: Budget, keepsAll: boolean): string {
  const kept: string[] = [];
  let [keptUpTo, documents] = [0, 0];
  let list: { start: PlacedToken; key: PlacedToken } | undefined;
  let [key, colon, status]: (PlacedToken | undefined)[] = [];

  const isKey = (name: string): boolean =>
    colon?.source === ':' && (key?.source === name || key?.source === `"${name}"`);
  // Outside a status, `conditions` are those of a `heal`.
  const isServerList = (): boolean =>
    !keepsAll && (isKey('managedFields') || (status !== undefined && isKey('conditions')));

  function blankOut(start: number, end: number): void {
    kept.push(text.slice(keptUpTo, start), text.slice(start, end).replace(/[^\n]+/g, ''));
    [keptUpTo, list] = [end, undefined];
  }

  for (const token of placedTokens(text)) {
    const { type, source, offset, depth, column } = token;
    const isWord = !BLANK.includes(type);
    if (depth > MAX_DEPTH) throw fileError(file, TOO_DEEP);

    if (list?.start.source === '[' && depth < list.start.depth) blankOut(list.start.offset, offset + source.length);
    else if (list?.start.source === '-' && isWord && endsBlockList(list.key, token))
      blankOut(list.start.offset, offset - column);
    if (isWord && !list) {
      if (isKey('status')) status ??= key;
      if (status && endsValue(status, token)) status = undefined;
    }
    if (!list && key && (source === '-' || source === '[') && isServerList())
      list = endsBlockList(key, token) && source === '-' ? undefined : { start: token, key };
    if (isWord) [key, colon] = [colon, token];

    if (type === 'doc-start' && ++documents > MAX_ITEMS) throw fileError(file, `has more than ${MAX_ITEMS} documents`);
    if (type === 'newline' || (type !== 'space' && !list)) budget.tokens -= list ? 1 / 5 : parsingCost(source);
    if (budget.tokens < 0) throw fileError(file, `takes the files past ${BUDGET.tokens} tokens in all`);
  }
  if (list?.start.source === '-') blankOut(list.start.offset, text.length);
  return kept.join('') + text.slice(keptUpTo);
}

function endsValue(key: PlacedToken, { depth, column, source }: PlacedToken): boolean {
  if (key.depth === 0) return depth === 0 && column <= key.column;
  return depth < key.depth || (depth === key.depth && source === ',');
}

/** A list's dashes may stand directly under its key. */
function endsBlockList(key: PlacedToken, { column, source }: PlacedToken): boolean {
  return column < key.column || (column === key.column && source !== '-');
}

function* placedTokens(text: string): Generator<PlacedToken> {
  let lineStart = 0;
  for (const { type, source, offset, depth } of lexYaml(text, { yamlTokens: Infinity })) {
    if (source) yield { type, source, offset, depth, column: offset - lineStart };
    if (source.includes('\n')) lineStart = offset + source.lastIndexOf('\n') + 1;
  }
}
