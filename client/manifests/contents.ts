import { type ClusterDraft, draftCluster } from './cluster.js';
import { type EntryDraft, isTemplate } from './entries.js';
import type { Inventory } from './inventory.js';
import { draftMachines } from './machines.js';
import type { ManifestOptions } from './options.js';
import { draftOwned } from './owners.js';
import type { ManifestProblem } from './problems.js';
import { draftRequests, type Settings } from './requests.js';
import { select } from './selection.js';
import { topologyProblems } from './unread.js';

/** All that the files and options say, before any of it is checked. */
export interface Contents {
  inventory: Inventory;
  options: ManifestOptions;
  cluster: ClusterDraft;
  settings: Settings;
  /** The machines and pools that the files define. */
  defined: EntryDraft[];
  templates: EntryDraft[];
  /** The machines and pools to act on. */
  selected: EntryDraft[];
  problems: ManifestProblem[];
  /** Those of the problems that leave it open which machines the files define. */
  doubts: ManifestProblem[];
  /** Says so if the files leave their machines to a ClusterClass. */
  topology: ManifestProblem[];
}

export function contentsOf(inventory: Inventory, options: ManifestOptions): Contents {
  const cluster = draftCluster(inventory, options);
  const requests = draftRequests(inventory.requests);
  const machines = draftMachines(inventory);
  const owned = draftOwned(inventory);

  const entries = [...requests.entries, ...machines.entries, ...owned.entries];
  const defined = entries.filter((entry) => !isTemplate(entry));
  const templates = entries.filter(isTemplate);
  const doubts = [...inventory.misspelt, ...owned.problems];
  return {
    inventory,
    options,
    cluster,
    settings: requests.settings,
    defined,
    templates,
    selected: select(defined, templates, options),
    problems: [...requests.problems, ...machines.problems, ...doubts],
    doubts,
    topology: topologyProblems(inventory),
  };
}
