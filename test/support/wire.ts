import { tagSpecification, tagsOf } from '../../testing/proxy/params.js';

/** The parameters of each call of this action. */
export const sent = (calls, action: string) =>
  calls.filter((call) => call.action === action).map(({ params }) => params);

/** The tags that a call gives to one type of resource, if it gives any. */
export function tagsSent(params, resourceType: string) {
  const specification = tagSpecification(params, resourceType);
  return specification && tagsOf(specification);
}

/** The calls that change something, in order, by action. A repeat of the one before is left out. */
export const writesIn = (calls) =>
  calls
    .filter(({ write }) => write)
    .map(({ action }) => action)
    .filter((action, index, all) => action !== all[index - 1]);
