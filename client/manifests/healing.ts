import { annotationProblems, FALLBACKS, HEAL, parseAnnotation, PAUSED } from './annotations.js';
import { merge } from './cluster.js';
import { type EntryDraft, isAdopted, isFalse, nameOfDraft } from './draft.js';
import type { Field } from './field.js';
import { type HealthCheck, readHealthChecks } from './health-checks.js';
import type { Inventory } from './inventory.js';
import { BUDGET } from './limits.js';
import { annotationOf, nameOf } from './objects.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';
import { CLUSTER_LABEL, selects } from './selectors.js';

const EXEMPTIONS = ['cluster.x-k8s.io/skip-remediation', PAUSED];
const JUDGES_NO_NODE = { conditions: [], startup: '0s' };

/** Gives machines and pools their `heal` and `fallbacks`, from MachineHealthChecks and annotations. */
export class HealingDraft {
  readonly entries: EntryDraft[];
  readonly problems: ManifestProblem[];
  readonly warnings: ManifestProblem[] = [];
  private readonly checks: HealthCheck[];
  private readonly unused: Set<HealthCheck>;
  private readonly budget = { ...BUDGET };

  constructor(
    entries: EntryDraft[],
    private readonly clusterName: string | undefined,
    inventory: Inventory,
    private readonly options: ManifestOptions,
  ) {
    this.problems = annotationProblems(inventory);
    this.checks = readHealthChecks(inventory, this.problems);
    this.unused = new Set(this.checks);
    this.entries = entries.map((entry) => this.withHealing(entry));
    this.warnings.push(...this.checks.flatMap((check) => this.idleness(check) ?? []));
  }

  private withHealing(entry: EntryDraft): EntryDraft {
    if (!entry.metadata) return entry;
    const { holders } = entry.metadata;
    const check = this.takeCheck(entry);
    const [heals = [], fallbacks = []] = [HEAL, FALLBACKS].map((key) =>
      holders.flatMap((holder) => parseAnnotation(annotationOf(holder, key), this.budget, this.problems) ?? []),
    );
    const malformed = heals.filter((heal) => !heal.isMap && !isFalse(heal));
    this.problems.push(
      ...malformed.map((heal) => heal.problem('must be false, or an object such as {} or { after: 5m }')),
    );

    if (isAdopted(entry, this.options)) {
      const sources = [...(check ? [check.object] : []), ...heals.filter(({ isMap }) => isMap), ...fallbacks];
      this.warn(sources, 'does not apply to adopted machines, which have no bootstrap data to launch from');
      return entry;
    }
    const heal = this.healOf(entry, check, heals);
    return { ...entry, fields: { ...entry.fields, heal, fallbacks: fallbacks.at(-1) } };
  }

  /** An exemption outranks the annotations, whose fields outrank the check's. */
  private healOf({ metadata, isPool }: EntryDraft, check: HealthCheck | undefined, heals: Field[]): unknown {
    const exemption = metadata?.holders
      .flatMap((holder) => EXEMPTIONS.map((key) => annotationOf(holder, key)))
      .find(({ isPresent }) => isPresent);
    if (exemption) {
      const outranked = heals.filter(({ isMap }) => isMap);
      this.warn(outranked, `does not apply to what ${exemption.place} exempts from healing`);
      return false;
    }
    const written = heals.reduce<unknown>((all, heal) => (heal.isMap ? merge(all, heal) : false), undefined);
    if (!check?.isPaused) return merge(check?.heal, written);
    // A named machine is healed only if something asks for it, which a paused check does not.
    return isPool || written ? merge({ ...check.heal, ...JUDGES_NO_NODE }, written) : written;
  }

  /** The check that selects the entry. Two have no one meaning, since each has a limit of its own. */
  private takeCheck(entry: EntryDraft): HealthCheck | undefined {
    if (this.checks.length === 0) return undefined;
    const labels = new Map(entry.metadata?.labels).set(CLUSTER_LABEL, this.clusterName);
    const selecting = this.checks.filter((check) => this.isOfCluster(check) && selects(check.selector, labels));
    for (const check of selecting) this.unused.delete(check);
    const [first, second] = selecting;
    if (first && second) {
      const name = (entry.owner ? nameOf(entry.owner).text : nameOfDraft(entry)) ?? '';
      const message = `selects ${name}, and so does the check at ${first.object.place}. Narrow one, or join the two`;
      this.problems.push(second.object.at('spec', 'selector').problem(message));
    }
    return first;
  }

  private isOfCluster({ clusterName = this.clusterName }: HealthCheck): boolean {
    return clusterName === this.clusterName;
  }

  /** Says why a check judges no Node, if that is so. */
  private idleness(check: HealthCheck): ManifestProblem | undefined {
    const { object, isPaused } = check;
    if (!this.isOfCluster(check))
      return object.at('spec', 'clusterName').problem("is not the files' cluster, so this check does nothing");
    if (this.unused.has(check))
      return object
        .at('spec', 'selector')
        .problem('matches no machine or pool in the files, so this check does nothing');
    const message = 'pauses this check, so it replaces nothing. A pool still replaces a member whose instance fails';
    return isPaused ? annotationOf(object, PAUSED).problem(message) : undefined;
  }

  private warn(fields: Field[], message: string): void {
    this.warnings.push(...fields.map((field) => field.problem(message)));
  }
}
