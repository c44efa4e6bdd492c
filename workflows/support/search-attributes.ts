import { defineSearchAttributeKey } from '@temporalio/common';
import { upsertSearchAttributes } from '@temporalio/workflow';
import { SEARCH_ATTRIBUTES } from '../../contract/workflows.js';

type Attribute = keyof typeof SEARCH_ATTRIBUTES;
export type Attributes = Partial<Record<Attribute, string>>;

/** Sets the workflow's search attributes when they change, if the namespace has them. */
export class SearchIndex {
  private readonly shown: Attributes = {};

  constructor(private readonly isEnabled: boolean) {}

  show(attributes: Attributes): void {
    const changed = (Object.keys(attributes) as Attribute[]).filter((name) => attributes[name] !== this.shown[name]);
    if (!this.isEnabled || changed.length === 0) return;
    Object.assign(this.shown, attributes);
    upsertSearchAttributes(
      changed.map((name) => ({
        key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[name], 'KEYWORD'),
        value: attributes[name] ?? null,
      })),
    );
  }
}
