import { type EntryDraft, nameOfDraft } from './entries.js';
import type { ManifestOptions } from './options.js';

/** The machines and pools to act on: those that the files define, or those that the options name. */
export function select(
  defined: EntryDraft[],
  templates: EntryDraft[],
  { names, template }: ManifestOptions,
): EntryDraft[] {
  if (!names) return defined;
  // Asking for a template outranks a name that an owner happens to have taken.
  const candidates = template === undefined ? defined : defined.filter(({ owner }) => !owner);
  const byName = new Map(candidates.map((entry) => [nameOfDraft(entry), entry]));
  const patterns = patternsIn(defined, templates, template);
  const [pattern] = patterns;

  return [...new Set(names)].map((name) => {
    const entry = byName.get(name);
    if (entry) return entry;
    if (pattern && patterns.length === 1) return { ...pattern, fields: { ...pattern.fields, name } };
    const message = `"${name}" is not a machine in the files, and ${whyNoPattern(templates, template)}`;
    return { fields: { name }, missing: { path: 'name', message, option: templates[0] && 'template' } };
  });
}

/** With no template, a lone machine serves as one. */
function patternsIn(defined: EntryDraft[], templates: EntryDraft[], wanted: string | undefined): EntryDraft[] {
  if (wanted !== undefined) return templates.filter(({ templateName }) => templateName === wanted);
  return templates.length > 0 ? templates : defined.filter(({ isPool, owner }) => !isPool && !owner);
}

function whyNoPattern(templates: EntryDraft[], wanted: string | undefined): string {
  if (templates.length === 0) return 'they hold no template to make it from';
  const choices = templates.map(({ templateName }) => templateName ?? 'a request with no name').join(', ');
  return `${wanted === undefined ? 'they hold several templates' : `"${wanted}" is not a template`}: pick from ${choices}`;
}
