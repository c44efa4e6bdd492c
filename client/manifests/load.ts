import { decode } from './decode.js';
import { Inventory } from './inventory.js';
import { LoadedManifests, type Manifests } from './manifests.js';
import type { ManifestOptions } from './options.js';
import { parseDocuments } from './parse.js';
import { ManifestError, type ManifestProblem } from './problems.js';
import { type ManifestSource, readSources } from './sources.js';

/**
 * Reads requests in the engine's own form, and the manifests of Cluster API and CAPA. See docs/manifests.md.
 * Throws a `ManifestError` if a file cannot be read or parsed.
 */
export async function loadManifests(
  sources: readonly ManifestSource[],
  options: ManifestOptions = {},
): Promise<Manifests> {
  return new LoadedManifests(await takeInventory(sources), options);
}

export async function takeInventory(sources: readonly ManifestSource[]): Promise<Inventory> {
  const inventory = new Inventory();
  const unparsed: ManifestProblem[] = [];
  for (const { file, bytes, found } of await readSources(sources)) {
    try {
      for (const document of parseDocuments(file, decode(file, bytes))) inventory.add(document, found);
    } catch (error) {
      if (!(error instanceof ManifestError)) throw error;
      unparsed.push(...error.details.problems);
    }
  }
  if (unparsed.length > 0) throw new ManifestError(unparsed);
  return inventory;
}
