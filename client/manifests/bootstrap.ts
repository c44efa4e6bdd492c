import { DATA_SOURCES } from '../../contract/bootstrap.js';
import { asDraft, type Draft, type EntryDraft, isSet, nameOfDraft, ORIGIN, textOf } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { duplicateProblems, nameOf } from './objects.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';
import { UNREADABLE, valueOf } from './secrets.js';

const NAMES_SHOWN = 6;
const NO_DATA = Object.fromEntries(DATA_SOURCES.map((key) => [key, undefined]));

/** A bootstrap's data, or its S3 URI. Entries that share data get the same object, so `===` compares them. */
export function dataIn(bootstrap: unknown): unknown {
  return DATA_SOURCES.map((key) => asDraft(bootstrap)?.[key]).find(isSet);
}

/** The names that an entry's data can be given by, the most particular first. */
function namesFor(entry: EntryDraft): string[] {
  const names = [nameOfDraft(entry), entry.owner && nameOf(entry.owner).text, entry.secretName?.text];
  return names.filter((name) => name !== undefined);
}

/** The Secrets that can hold an entry's data. */
export function secretNamesFor(entry: EntryDraft): string[] {
  return entry.secretName?.text ? [entry.secretName.text] : namesFor(entry);
}

/** Says whose data is lacking, and which names it can be given by. */
export function missingDataProblem(entry: EntryDraft, allLacking: EntryDraft[]): ManifestProblem | undefined {
  const { owner, ordinal, secretName, isPool } = entry;
  const name = nameOfDraft(entry) ?? '';
  const at = (field: Field, message: string): ManifestProblem => ({
    ...field.problem(message),
    option: 'bootstrapFor',
  });

  if (owner && ordinal === 0) return at(owner, `${name}, the first control-plane machine, has no bootstrap data`);
  if (owner && ordinal) {
    const others = allLacking.filter((other) => other.owner === owner && other.ordinal).map(nameOfDraft);
    const more = others.length > NAMES_SHOWN ? ` and ${others.length - NAMES_SHOWN} more` : '';
    const who = `${others.slice(0, NAMES_SHOWN).join(', ')}${more}, which ${others.length > 1 ? 'join' : 'joins'} the control plane`;
    return at(owner, `there is no bootstrap data for ${who}. Give it for each, or for ${nameOf(owner).text ?? ''}`);
  }
  if (owner && isPool) return at(owner, `the pool ${name} has no bootstrap data`);
  return secretName && at(secretName, `names Secret ${secretName.text ?? ''}, which the files do not hold`);
}

/**
 * Chooses the bootstrap data that each entry is given: from an option that names it, from the files, or else from the general option.
 * It notes the options that were used, and the problems of the Secrets that were read.
 */
export class BootstrapChooser {
  private readonly chosen = new Map<EntryDraft, unknown>();
  private readonly secrets = new Map<unknown, { data: Draft; problems: ManifestProblem[] }>();
  private readonly usedOptions = new Set<unknown>();

  constructor(
    private readonly inventory: Inventory,
    private readonly options: ManifestOptions,
    private readonly defined: EntryDraft[],
  ) {}

  choose(entry: EntryDraft): unknown {
    if (!this.chosen.has(entry)) this.chosen.set(entry, this.chooseAnew(entry));
    return this.chosen.get(entry);
  }

  /** The problems of the Secret that this data was read from. */
  problemsIn(bootstrap: unknown): ManifestProblem[] {
    return this.secrets.get(asDraft(bootstrap)?.[ORIGIN])?.problems ?? [];
  }

  private chooseAnew(entry: EntryDraft): unknown {
    const { fields, sharedBootstrap } = entry;
    const { bootstrap: forRest, bootstrapFor = {} } = this.options;
    const isGiven = (name: string): boolean => Object.hasOwn(bootstrapFor, name) && Boolean(bootstrapFor[name]);
    const secretName = secretNamesFor(entry).find((name) => this.inventory.named('Secret', name).length > 0);
    // A Secret for one machine outranks an option for its owner.
    const nearest = namesFor(entry).find((name) => isGiven(name) || (name === secretName && !entry.secretName));
    const givenAs = nearest !== undefined && isGiven(nearest) ? nearest : undefined;

    const written = [fields.bootstrap, sharedBootstrap].find(isSet);
    const inFiles = written ?? (givenAs ? undefined : this.fromSecret(secretName));
    const option = givenAs ? bootstrapFor[givenAs] : dataIn(inFiles) ? undefined : forRest;
    if (!option && inFiles === written) return written;

    this.usedOptions.add(option);
    const given = Object.entries(option ?? {}).filter(([, value]) => isSet(value));
    const bootstrap: Draft = { ...asDraft(inFiles), ...(option && NO_DATA), ...Object.fromEntries(given) };
    if (isSet(bootstrap.format)) return bootstrap;
    return { ...bootstrap, format: guessFormat(fields.spec, bootstrap.text ?? bootstrap.insecureText) };
  }

  /** An entry's `joinBootstrap`: as written, or else its control plane's data, if the machine has data of its own. */
  chooseJoin(entry: EntryDraft): unknown {
    const { defined } = this;
    if (isSet(entry.fields.joinBootstrap) || entry.isPool) return entry.fields.joinBootstrap;
    // An exported Machine has no owner of its own, and a cluster has one control plane.
    const owner =
      entry.owner ?? (entry.fields.role === 'control-plane' ? this.inventory.all('ControlPlane')[0] : undefined);
    if (!owner || !(entry.secretName ?? this.hasData(nameOfDraft(entry)))) return undefined;
    // The general option may be meant for the nodes. It counts as the control plane's data only if one of its machines
    // uses it, or if the files define nothing else.
    const isOwners = (other: EntryDraft): boolean => other.owner === owner;
    const takesRest = (): boolean =>
      defined.every(isOwners) || defined.some((other) => isOwners(other) && !this.hasData(nameOfDraft(other)));
    if (!this.hasData(nameOf(owner).text) && !(this.options.bootstrap && takesRest())) return undefined;
    return this.choose({ fields: { spec: entry.fields.spec }, owner });
  }

  private hasData(name = ''): boolean {
    return Object.hasOwn(this.options.bootstrapFor ?? {}, name) || this.inventory.named('Secret', name).length > 0;
  }

  /** Reports data that was given and reaches no machine. The usual cause is a misspelt name. */
  unusedOptions(...others: EntryDraft[]): ManifestProblem[] {
    const inFiles = [...others, ...this.defined];
    const owners = this.inventory.all('ControlPlane').map((owner) => nameOf(owner).text);
    const known = new Set([...inFiles.flatMap(namesFor), ...owners]);
    const { bootstrap, bootstrapFor = {} } = this.options;
    const unused = (option: unknown): boolean => option !== undefined && !this.usedOptions.has(option);
    const problems = Object.keys(bootstrapFor)
      .filter((name) => unused(bootstrapFor[name]) && !known.has(name))
      .map((name): ManifestProblem => ({
        path: 'bootstrap',
        message: `was given for "${name}", which is not a machine, pool, control plane or Secret that the files name`,
      }));
    const message = 'was given for machines that have none, and each has its own';
    // `names` may leave out the entries that use the general option, so every entry in the files is tried.
    for (const entry of inFiles) this.choose(entry);
    return unused(bootstrap) ? [{ path: 'bootstrap', message, option: 'bootstrapFor' }, ...problems] : problems;
  }

  private fromSecret(name: string | undefined): Draft | undefined {
    const found = this.inventory.named('Secret', name);
    const [secret] = found;
    if (!secret) return undefined;
    if (!this.secrets.has(secret)) {
      const problems = duplicateProblems(found);
      this.secrets.set(secret, { data: dataOfSecret(secret, problems), problems });
    }
    return this.secrets.get(secret)?.data;
  }
}

function dataOfSecret(secret: Field, problems: ManifestProblem[]): Draft {
  const [format, value] = ['format', 'value'].map((key) => valueOf(secret, key, problems));
  if (!value) problems.push(secret.at('data', 'value').problem(`is required in Secret ${nameOf(secret).text ?? ''}`));
  const formatName = format instanceof Buffer && format !== UNREADABLE ? format.toString().trim() : textOf(format);
  return {
    [ORIGIN]: secret,
    format: formatName === 'cloud-config' ? 'cloud-init' : formatName || undefined,
    text: value ?? UNREADABLE,
  };
}

/** As in CAPA, a spec with `ignition` means Ignition. Failing that, only Ignition is JSON. */
function guessFormat(spec: unknown, data: unknown): string {
  const start = data instanceof Uint8Array ? Buffer.from(data.subarray(0, 1024)).toString() : textOf(data);
  // What comes before the brace may be a byte-order mark, in any encoding.
  const isJson = /^[^!-~]*\{/.test(start ?? '');
  return isSet(asDraft(spec)?.ignition) || isJson ? 'ignition' : 'cloud-init';
}
