import fc from 'fast-check';
import MarkdownIt from 'markdown-it';
import { expect, test } from 'vitest';
import { recordOf } from '../../activities/records/store.js';
import { clusterSchema } from '../../contract/schemas/cluster.js';
import { escapeMarkdown } from '../../contract/core/workflows.js';

const madeOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((parts) => parts.join(''));

test("any text is shown as it is in the web UI's Markdown", () => {
  const markdown = new MarkdownIt({ html: true });
  const hostile = madeOf(...'\\`*_[]()<>&|~#!-:/ a\n', '<img src=x>', '&amp;', 'https://example.com');
  fc.assert(
    fc.property(fc.oneof(hostile, fc.string()), (text) => {
      const shown = markdown.utils.escapeHtml(text.replace(/\s+/g, ' '));
      expect(markdown.render(`**m0**: ${escapeMarkdown(text)}.`)).toBe(`<p><strong>m0</strong>: ${shown}.</p>\n`);
    }),
    { numRuns: 2000 },
  );
});

test("a cluster's name and region are refused, or stay one literal in a visibility query", () => {
  const text = madeOf(...'aaa000-.', "'", '"', '\\', '%', '_', ' OR ', '/', '\n');
  const region = fc.oneof(
    fc.constant('us-east-1'),
    text.map((suffix) => `us-east-1${suffix}`),
  );
  const verdicts = new Set();
  fc.assert(
    fc.property(text, region, (name, region) => {
      const { success } = clusterSchema.safeParse({ name, region });
      verdicts.add(success);
      if (success) expect(recordOf('machine', { account: '1', region }, name, '').id).toMatch(/^([a-z0-9.-]+\/){5}$/);
    }),
    { numRuns: 2000 },
  );
  expect(verdicts).toEqual(new Set([true, false]));
});
