import { asDraft, type EntryDraft, type EntryDrafts, isSame, ORIGIN } from './draft.js';
import type { Field } from './field.js';
import { unknownMembers } from './objects.js';
import type { ManifestProblem } from './problems.js';

const LISTS = ['machines', 'pools'];
const OF_ANY_REQUEST = ['rollout', 'by', 'reason'] as const;
const SETTINGS = ['onFailure', 'prune', 'allowReplace', 'approved', 'unread', ...OF_ANY_REQUEST] as const;

/** The top-level fields that apply to a whole request. */
export type Settings = Partial<Record<(typeof SETTINGS)[number], Field>>;

/** Reads the documents that are requests in the engine's own form. */
export function draftRequests(requests: Field[]): EntryDrafts & { settings: Settings } {
  const problems = requests.filter(isBatch).flatMap(batchProblems);
  const settings: Settings = {};
  for (const key of SETTINGS) {
    const holders = OF_ANY_REQUEST.some((one) => one === key) ? requests : requests.filter(isBatch);
    const [first, ...others] = holders.map((request) => request.at(key)).filter(({ isSet }) => isSet);
    const differing = others.filter((other) => !isSame(first, other));
    problems.push(...differing.map((other) => other.problem(`differs from ${first?.place ?? ''}`)));
    settings[key] = first;
  }
  return { entries: requests.flatMap(entriesOf), settings, problems };
}

/** Whether the request has `machines` or `pools`. An empty list counts: it says that the cluster should have none. */
export function hasList(request: Field): boolean {
  return LISTS.some((list) => request.at(list).isPresent);
}

function isBatch(request: Field): boolean {
  return hasList(request) || !['name', 'role', 'spec'].some((key) => request.at(key).isPresent);
}

function entriesOf(request: Field): EntryDraft[] {
  if (!isBatch(request))
    return [
      { fields: { ...asDraft(request), cluster: undefined, rollout: undefined, by: undefined, reason: undefined } },
    ];
  return LISTS.flatMap((list) =>
    request.at(list).items.map((entry) => ({
      fields: { ...asDraft(entry), [ORIGIN]: entry, name: entry.at('name') },
      isPool: list === 'pools',
      sharedBootstrap: request.at('bootstrap'),
    })),
  );
}

function batchProblems(batch: Field): ManifestProblem[] {
  const notLists = LISTS.map((list) => batch.at(list)).filter(({ isSet, isList }) => isSet && !isList);
  return [
    ...unknownMembers(batch, ['cluster', 'bootstrap', ...LISTS, ...SETTINGS]),
    ...notLists.map((field) => field.problem('must be a list')),
  ];
}
