import { upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { groupBy } from '../../contract/core/lists.js';
import type { CleanupEntry, Loss, Progress } from '../../contract/schemas/results.js';
import { escapeMarkdown, SEARCH_ATTRIBUTES } from '../../contract/core/workflows.js';
import { attributeKey, type Attributes } from '../../model/display.js';

// What the web UI shows of a workflow: its details in Markdown, and its search attributes.

const MOST_ROWS = 20;

/** A workflow's progress as the web UI shows it, with whatever it could not remove. */
export function detailsOf({ machines, pools = [], detail = '' }: Progress, left: CleanupEntry[]): string {
  const [only] = machines;
  const tally = [...groupBy(machines, ({ phase }) => phase)].map(([phase, alike]) => `${alike.length} ${phase}`);
  const withDetail = machines.length > MOST_ROWS ? machines.filter((machine) => machine.detail) : machines;
  const ofMachines =
    only && machines.length === 1
      ? [`**${escapeMarkdown(only.name)}**: ${only.phase}${only.detail ? ` — ${escapeMarkdown(only.detail)}` : ''}`]
      : [
          tally.join(', '),
          table(
            ['Machine', 'Phase', 'Detail'],
            withDetail.map(({ name, phase, detail }) => [name, phase, detail]),
          ),
        ];
  return [
    escapeMarkdown(detail),
    ...ofMachines,
    table(
      ['Pool', 'Running', 'Outdated', 'Detail'],
      pools.map(({ name, running, replicas, outdated, detail }) => [
        name,
        `${running} of ${replicas}`,
        outdated,
        detail,
      ]),
    ),
    lossTable(pools.flatMap(({ losses }) => losses)),
    table(
      ['Left behind', 'Id', 'Why'],
      left.map(({ kind, id, reason }) => [kind, id, reason]),
    ),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function lossTable(losses: Loss[]): string {
  return table(
    ['Lost member', 'When', 'Why'],
    losses.map(({ name, at, reason }) => [name, at, reason]),
  );
}

/** A Markdown table, with every cell escaped. */
export function table(header: string[], rows: (string | number | undefined)[][]): string {
  if (rows.length === 0) return '';
  const cells = rows.slice(0, MOST_ROWS).map((row) => row.map((cell) => escapeMarkdown(String(cell ?? ''))));
  // The web UI puts no space between cells, and Markdown keeps an em space.
  const lines = [header, ...cells].map((row) => `| ${row.join('\u2003 | ')} |`);
  return lines.toSpliced(1, 0, `|${' :- |'.repeat(header.length)}`).join('\n');
}

/** Sets the workflow's search attributes when they change, if the namespace has them. */
export class SearchIndex {
  readonly shown: Attributes = {};

  constructor(private readonly isEnabled: boolean) {
    const names = Object.keys(SEARCH_ATTRIBUTES) as (keyof Attributes)[];
    for (const name of names) this.shown[name] = workflowInfo().typedSearchAttributes.get(attributeKey(name));
  }

  show(attributes: Attributes): void {
    const changed = (Object.keys(attributes) as (keyof Attributes)[]).filter(
      (name) => attributes[name] !== this.shown[name],
    );
    if (!this.isEnabled || changed.length === 0) return;
    Object.assign(this.shown, attributes);
    upsertSearchAttributes(changed.map((name) => ({ key: attributeKey(name), value: attributes[name] ?? null })));
  }
}
