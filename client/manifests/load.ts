import { Inventory } from './inventory.js';
import { BUDGET } from './limits.js';
import { LoadedManifests, type Manifests } from './manifests.js';
import type { ManifestOptions } from './options.js';
import { parseDocuments } from './parse.js';
import { ManifestError, type ManifestProblem } from './problems.js';
import { fileText, type ManifestSource, nameOfSource, readSources } from './sources.js';

/**
 * Reads requests in the engine's own form, and the manifests of Cluster API and CAPA. See docs/manifests.md.
 * Throws a `ManifestError` if a file cannot be read or parsed.
 */
export function loadManifests(sources: readonly ManifestSource[], options: ManifestOptions = {}): Promise<Manifests> {
  return loadFromSources(sources, options);
}

/** `loadManifests`, with the methods that only the command line uses. */
export async function loadFromSources(
  sources: readonly ManifestSource[],
  options: ManifestOptions,
): Promise<LoadedManifests> {
  const inventory = new Inventory();
  const unparsed: ManifestProblem[] = [];
  const budget = { ...BUDGET };
  let isEmpty = true;
  for (const { file, bytes, found } of await readSources(sources)) {
    try {
      const documents = parseDocuments(file, fileText(file, bytes), budget);
      for (const document of documents) inventory.add(document, found);
      isEmpty &&= documents.length === 0;
    } catch (error) {
      if (!(error instanceof ManifestError)) throw error;
      unparsed.push(...error.details.problems);
      if (Object.values(budget).some((left) => left < 0)) break;
    }
  }
  if (unparsed.length > 0) throw new ManifestError(unparsed);
  // Empty input usually means that the command before the pipe has failed.
  if (isEmpty && sources.length > 0) throw new ManifestError(sources.map(holdsNothing));
  return new LoadedManifests(inventory, options);
}

function holdsNothing(source: ManifestSource): ManifestProblem {
  return { file: nameOfSource(source), path: '', message: 'holds no YAML or JSON document' };
}
