import { type BootstrapChooser, dataIn } from './bootstrap.js';
import { asDraft, type Draft, type EntryDraft, isSet, textOf } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { type KubeadmData, readConfig } from './kubeadm-config.js';
import type { ManifestOptions } from './options.js';

/** Which machines and pools get their bootstrap data from a KubeadmConfigSpec. */
export interface Generated {
  data: Map<EntryDraft, KubeadmData>;
  /** The entries whose spec goes unused, each with the entry whose own data is the reason. */
  outranked: Map<EntryDraft, EntryDraft>;
}

export function isKubeadm(bootstrap: unknown): boolean {
  return textOf(asDraft(bootstrap)?.format) === 'kubeadm';
}

/**
 * Data that the user gives outranks a spec. A master with such data also brings keys that generated data would not
 * have, so no other master gets any, and nodes only if the files hold the cluster's keys.
 */
export function generateData(
  entries: EntryDraft[],
  { inventory, options, given }: { inventory: Inventory; options: ManifestOptions; given: BootstrapChooser },
  hasKeys: boolean,
): Generated {
  const roleOf = ({ isPool, fields }: EntryDraft): unknown => (isPool ? 'node' : (options.role ?? textOf(fields.role)));
  const isMaster = (entry: EntryDraft): boolean => [textOf(entry.fields.role), roleOf(entry)].includes('control-plane');
  const hasData = (entry: EntryDraft): boolean => [given.choose(entry), given.chooseJoin(entry)].some(dataIn);
  const handMade = entries.find((one) => isMaster(one) && hasData(one) && !isKubeadm(given.choose(one)));
  const read = new Map<Field, KubeadmData>();
  const generated: Generated = { data: new Map(), outranked: new Map() };

  for (const entry of entries) {
    const { config } = entry;
    if (!config || config.role !== roleOf(entry)) continue;
    const outranking = hasData(entry) ? entry : config.role === 'node' && hasKeys ? undefined : handMade;
    if (outranking) {
      generated.outranked.set(entry, outranking);
    } else {
      const data = read.get(config.object) ?? readConfig(config, inventory);
      read.set(config.object, data);
      generated.data.set(entry, data);
    }
  }
  return generated;
}

/** An entry's fields with its generated data, and with what goes with that data. */
export function withKubeadmData(fields: Draft, { config }: EntryDraft, { bootstrap, isIgnition }: KubeadmData): Draft {
  const spec = asDraft(fields.spec);
  return {
    ...fields,
    ...Object.fromEntries(
      Object.entries(config?.fields ?? {}).filter(([key, value]) => isSet(value) && !isSet(fields[key])),
    ),
    spec: spec && isIgnition && !isSet(spec.ignition) ? { ...spec, ignition: {} } : fields.spec,
    bootstrap,
  };
}
