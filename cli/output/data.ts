import { Document, visit } from 'yaml';
import type { OutputFlags } from '../flags.js';
import { print, printable, printJson, say } from './terminal.js';

/** How a command prints its result: as data if a program asked, and otherwise as lines for a person. */
export function report(data: object, flags: OutputFlags, lines: () => string[], whenEmpty?: string): void {
  if (flags.json) {
    printData(data, flags);
    return;
  }
  const shown = lines();
  print(shown);
  if (shown.length === 0 && whenEmpty) say(whenEmpty);
}

export function printData(data: object, { output }: OutputFlags): void {
  if (output === 'yaml') print(asYaml(data).trimEnd().split('\n'));
  else printJson(data);
}

function asYaml(data: object): string {
  // Many readers still take YAML 1.1, where a bare `no` or `1:30` is not text.
  const document = new Document(data, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_, node) {
      // Printing escapes such characters, and only in double quotes does an escape mean the same.
      if (typeof node.value === 'string' && printable(node.value) !== node.value) node.type = 'QUOTE_DOUBLE';
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}
