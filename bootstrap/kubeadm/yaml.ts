import { isObject } from '../../contract/validation/parse.js';
import { JINJA_MARKUP } from './templates.js';

// Writes YAML in which text stays text for PyYAML and for Go. The library cannot be used: jinja renders the document
// before it is parsed, so a tag must come through with none of its quotes escaped and none of its lines folded.

const PLAIN = /^(?!(y|n|yes|no|on|off|true|false|null|e[-+]?\d+)$)[a-z/][\w./:@=,+-]*(?<!:)$/i;

/** What a parser refuses or takes for a line end, and the colon by which cloud-init takes a document for MIME. */
const NEEDS_ESCAPE =
  /[^\t\n -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\u{10000}-\u{10ffff}]|(?<=mime-version):/giu;

/** `isTemplate`: jinja will render the document. */
export function toYaml(document: object, isTemplate: boolean): string {
  function write(value: unknown): string {
    if (typeof value === 'string') return asBlock(value) ?? asLine(value, isTemplate);
    if (!isCollection(value)) return JSON.stringify(value);
    const entries = Array.isArray(value)
      ? value.map((item) => `- ${write(item)}`)
      : Object.entries(value)
          .filter(([, item]) => item !== undefined)
          .map(([key, item]) => `${asLine(key, isTemplate)}:${isCollection(item) ? '\n' : ' '}${write(item)}`);
    return entries.map((entry) => entry.replace(/\n(?=.)/g, '\n  ')).join('\n');
  }
  return `${write(document)}\n`;
}

function isCollection(value: unknown): value is object {
  return (Array.isArray(value) || isObject(value)) && Object.values(value).some((item) => item !== undefined);
}

/** A block has no escapes. It is for text with lines or single quotes, unless that text ends in a blank line. */
function asBlock(text: string): string | undefined {
  const body = text.replace(/\n$/, '');
  const lastLine = body.slice(body.lastIndexOf('\n') + 1);
  if (!/['\n]/.test(text) || !lastLine.trim() || text.search(NEEDS_ESCAPE) >= 0) return undefined;
  // jinja takes away the line end after a statement, so one is added for it to take.
  const spareLine = /[%#]\}$/.test(body) ? '\n' : '';
  return `|${/^[\s{]/.test(text) ? '2' : ''}${body === text ? '-' : ''}\n${body}${spareLine}`;
}

function asLine(text: string, isTemplate: boolean): string {
  if (!/['\n]/.test(text) && text.search(NEEDS_ESCAPE) < 0) return PLAIN.test(text) ? text : `'${text}'`;
  let [written, end] = ['', 0];
  for (const { 1: tag, index } of isTemplate ? text.matchAll(JINJA_MARKUP) : []) {
    if (!tag) continue;
    written += escaped(text.slice(end, index)) + tag.replace(/[\r\n]/g, ' ');
    end = index + tag.length;
  }
  return `"${written}${escaped(text.slice(end))}"`;
}

function escaped(text: string): string {
  return JSON.stringify(text)
    .slice(1, -1)
    .replace(NEEDS_ESCAPE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
