import * as child from 'millwright-aws/child';
import { MillwrightError } from 'millwright-aws';

export const functionNames = async () => Object.keys(child.proxyMillwright());

/** Makes each call, a list of a workflow's name and its arguments, and returns their results. */
export async function calls(taskQueue, list) {
  const millwright = child.proxyMillwright({ taskQueue });
  const results = [];
  for (const [workflow, ...args] of list) results.push(await millwright[workflow](...args));
  return results;
}

export const caught = (...args) =>
  calls(...args).catch((error) => {
    const { type, message, details } = error;
    return { isTyped: error instanceof MillwrightError, type, message, details, problems: details.problems };
  });
