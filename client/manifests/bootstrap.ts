import { type Draft, isSet, open, ORIGIN, textOf } from './draft.js';
import type { Field } from './field.js';
import { type Inventory, nameOf, repeats } from './inventory.js';
import { type MachineDraft, nameOfDraft } from './machines.js';
import type { ManifestOptions } from './options.js';
import { type ManifestProblem, unexpandedVariable } from './problems.js';

const DATA_KEYS = ['text', 'sealed', 's3Uri'];
const NO_DATA = Object.fromEntries(DATA_KEYS.map((key) => [key, undefined]));

/** Finds each machine's bootstrap data: in an option that names it, in the files, or else in the general option. */
export class BootstrapFinder {
  readonly problems: ManifestProblem[] = [];
  private readonly secrets = new Map<Field, Draft>();
  private readonly usedOptions = new Set<unknown>();

  constructor(
    private readonly inventory: Inventory,
    private readonly options: ManifestOptions,
  ) {}

  find(machine: MachineDraft): unknown {
    const { fields, secretName, sharedBootstrap } = machine;
    const names = [nameOfDraft(machine), secretName?.text];
    const named = Object.entries(this.options.bootstrapFor ?? {});
    const [forMachine, forSecret] = names.map((name) => named.find(([key]) => key === name)?.[1]);
    const written = [fields.bootstrap, sharedBootstrap].find(isSet);
    const inFiles = written ?? (forMachine || forSecret ? undefined : this.fromSecret(secretName?.text ?? names[0]));

    const hasData = DATA_KEYS.some((key) => isSet(open(inFiles)?.[key]));
    const option = forMachine ?? forSecret ?? (hasData ? undefined : this.options.bootstrap);
    if (!option && inFiles === written) return written;

    this.usedOptions.add(option);
    const given = Object.entries(option ?? {}).filter(([, value]) => isSet(value));
    const bootstrap: Draft = { ...open(inFiles), ...(option && NO_DATA), ...Object.fromEntries(given) };
    return {
      ...bootstrap,
      format: isSet(bootstrap.format) ? bootstrap.format : guessFormat(fields.spec, bootstrap.text),
    };
  }

  /** Data that was given and reaches no machine is a mistake, most often in a name. */
  unusedOptions(inFiles: MachineDraft[]): ManifestProblem[] {
    const known = new Set(inFiles.flatMap((machine) => [nameOfDraft(machine), machine.secretName?.text]));
    const { bootstrap, bootstrapFor = {} } = this.options;
    const unused = (option: unknown): boolean => option !== undefined && !this.usedOptions.has(option);
    const messages = [
      ...(unused(bootstrap) ? ['was given for machines that have none, and each has its own'] : []),
      ...Object.keys(bootstrapFor)
        .filter((name) => unused(bootstrapFor[name]) && !known.has(name))
        .map((name) => `was given for "${name}", which is neither one of the machines nor the Secret of one`),
    ];
    return messages.map((message) => ({ path: 'bootstrap', message }));
  }

  private fromSecret(name: string | undefined): Draft | undefined {
    const found = this.inventory.named('Secret', name);
    const [secret] = found;
    if (!secret) return undefined;
    if (!this.secrets.has(secret)) {
      this.problems.push(...repeats(found));
      this.secrets.set(secret, this.read(secret));
    }
    return this.secrets.get(secret);
  }

  private read(secret: Field): Draft {
    const [format, value] = ['format', 'value'].map((key) => this.entry(secret, key));
    if (value === undefined) {
      this.problems.push(secret.at('data', 'value').problem(`is required in Secret ${nameOf(secret).text ?? ''}`));
    }
    const formatName = format instanceof Buffer ? format.toString().trim() : textOf(format);
    return {
      [ORIGIN]: secret,
      format: formatName === 'cloud-config' ? 'cloud-init' : formatName || undefined,
      text: value ?? UNREADABLE,
    };
  }

  private entry(secret: Field, key: string): Field | Buffer | undefined {
    const [plain, encoded] = [secret.at('stringData', key), secret.at('data', key)];
    if (plain.isSet) return plain;
    if (!encoded.isSet) return undefined;
    const base64 = encoded.text?.replace(/\s/g, '');
    // Node's decoder skips what it does not know.
    if (base64 && /^[A-Za-z0-9+/]+={0,2}$/.test(base64)) return Buffer.from(base64, 'base64');
    const variable = base64?.startsWith('${') ? unexpandedVariable(base64) : undefined;
    this.problems.push(encoded.problem(variable ?? 'must be base64. Plain text goes under stringData'));
    return key === 'value' ? UNREADABLE : undefined;
  }
}

/** Stands in for data whose problem is already on the list, so that no second one says that it is absent. */
const UNREADABLE = Buffer.from('?');

/** As in CAPA, a spec with `ignition` means Ignition. Failing that, only Ignition is JSON. */
function guessFormat(spec: unknown, data: unknown): string {
  const start = data instanceof Uint8Array ? Buffer.from(data.subarray(0, 1024)).toString() : textOf(data);
  // What comes before the brace may be a byte-order mark, in any encoding.
  const isJson = /^[^!-~]*\{/.test(start ?? '');
  return isSet(open(spec)?.ignition) || isJson ? 'ignition' : 'cloud-init';
}
