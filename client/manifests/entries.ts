import { type Draft, textOf } from './draft.js';
import type { Field } from './field.js';
import type { ManifestProblem } from './problems.js';

/** A machine or a pool as the files have it, or a template, whose `fields` have no name. */
export interface EntryDraft {
  /** An entry of a request's `machines` or `pools`; or, from a request to delete, just that. */
  fields: Draft;
  isPool?: boolean;
  templateName?: string;
  /** The control plane or MachineDeployment that it comes from, or whose template it is. */
  owner?: Field;
  /** Its place among the machines of its control plane. */
  ordinal?: number;
  /** Where its bootstrap Secret is named. */
  secretName?: Field;
  /** A Machine's failure domain. */
  zone?: Field;
  /** The `bootstrap` at the top of its request. */
  sharedBootstrap?: Field;
  /** A reference to the object that has the spec, if the files do not hold it. */
  missing?: ManifestProblem;
}

export interface EntryDrafts {
  /** Machines, pools and templates. */
  entries: EntryDraft[];
  problems: ManifestProblem[];
}

export function nameOfDraft({ fields }: EntryDraft): string | undefined {
  return textOf(fields.name);
}

/** A request may leave its name to the options. One of several in a list may not. */
export function isTemplate({ fields }: EntryDraft): boolean {
  return !('name' in fields);
}
