import { upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { SEARCH_ATTRIBUTES } from '../../contract/workflows.js';
import { attributeKey, type Attributes } from '../../model/display.js';
import { isFirstRelease } from './release.js';

/** Sets the workflow's search attributes when they change, if the namespace has them. */
export class SearchIndex {
  readonly shown: Attributes = {};

  constructor(private readonly isEnabled: boolean) {
    if (isFirstRelease()) return;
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
