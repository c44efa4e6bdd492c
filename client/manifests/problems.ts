import type { Problem } from '../../contract/core/failures.js';
import { someOf, uniqueBy } from '../../contract/core/lists.js';
import { MillwrightError } from '../errors.js';
import type { OptionName } from './options.js';

/** `path` is the field as the file spells it. A problem with an option, or with no one file, has no `file`. */
export interface ManifestProblem extends Problem {
  file?: string;
  line?: number;
  /** The option of `loadManifests` that can put it right. */
  option?: OptionName;
}

const PROBLEMS_IN_MESSAGE = 10;
const MOST_PROBLEMS = 100;

/** An `InvalidRequest` that says where in the files each problem is. */
export class ManifestError extends MillwrightError {
  override readonly name = 'ManifestError';
  declare readonly details: { problems: ManifestProblem[] };

  constructor(problems: ManifestProblem[]) {
    const message = someOf(problems.map(describeProblem), PROBLEMS_IN_MESSAGE, '\n');
    super('InvalidRequest', message, { problems: capped(problems) });
  }
}

/** The first problems, and a last entry that counts the rest. */
export function capped(problems: ManifestProblem[]): ManifestProblem[] {
  const rest = problems.length - MOST_PROBLEMS;
  return rest > 0 ? [...problems.slice(0, MOST_PROBLEMS), { path: '', message: `and ${rest} more` }] : problems;
}

export function fileError(file: string, message: string, line?: number): ManifestError {
  return new ManifestError([{ file, line, path: '', message }]);
}

/** `file:line: field: message`, which editors turn into a link. */
export function describeProblem({ file, line, path, message }: ManifestProblem): string {
  return [[file, line].filter(Boolean).join(':'), path, message].filter(Boolean).join(': ');
}

const collator = new Intl.Collator('en');

/** Sorts by file and line, and drops repeats: a template's mistake shows in every machine made from it. */
export function sortedUnique(problems: ManifestProblem[]): ManifestProblem[] {
  return uniqueBy(problems, describeProblem).sort(
    (a, b) => collator.compare(a.file ?? '', b.file ?? '') || (a.line ?? 0) - (b.line ?? 0),
  );
}

const VARIABLE = /\$\{([A-Za-z_]\w{0,99})(?:[:=\-/#%^,][^}\n]{0,200})?\}/;

/** Names the first `${VARIABLE}` in the text, and leaves out its default, which may be secret. */
export function unexpandedVariable(text: string): string | undefined {
  const name = VARIABLE.exec(text)?.[1];
  return name && `has the unexpanded variable \${${name}}. Fill it in, as envsubst or clusterctl does`;
}
