import { ManifestError, MillwrightError } from '../client/index.js';
import type { LoadedManifests } from '../client/manifests/manifests.js';
import { machineEntrySchema } from '../contract/schemas/requests.js';
import { inBatch } from '../contract/validation/index.js';

const MACHINE_FIELD = new RegExp(`^(${Object.keys(machineEntrySchema.shape).join('|')})\\b`);

/** The engine knows a field by its path in the request, and the user knows it by its line in a file. */
export async function pointingAtFiles<T>(manifests: LoadedManifests, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof MillwrightError) || error.type !== 'InvalidRequest') throw error;
    const { problems = [], machines, cleanup } = error.details;
    if (problems.length === 0 || machines || cleanup?.resources.length) throw error;
    // A request for one machine has that machine's fields at its top.
    const paths = problems.map((problem) => (MACHINE_FIELD.test(problem.path) ? inBatch(problem, 0, true) : problem));
    throw new ManifestError(manifests.locate(paths));
  }
}
