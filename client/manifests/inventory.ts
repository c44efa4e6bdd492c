import { z } from 'zod';
import { schemaProblems } from '../../contract/validation/parse.js';
import { Resolved } from './draft.js';
import type { Field } from './field.js';
import type { ManifestProblem } from './problems.js';

const CLUSTER_API = 'cluster.x-k8s.io';
const PROVIDER = 'infrastructure.cluster.x-k8s.io';

/** The kinds that are read, with their API groups: OpenShift, for one, has a `Machine` of its own. */
const GROUPS = {
  AWSCluster: PROVIDER,
  AWSClusterRoleIdentity: PROVIDER,
  AWSMachine: PROVIDER,
  AWSMachineTemplate: PROVIDER,
  Cluster: CLUSTER_API,
  Machine: CLUSTER_API,
  Secret: '',
};

type Kind = keyof typeof GROUPS;

const REQUEST_KEYS = ['cluster', 'machines', 'role', 'spec'];

/** The documents of all the files, sorted by kind. */
export class Inventory {
  /** Documents in the engine's own form. */
  readonly requests: Field[] = [];
  readonly problems: ManifestProblem[] = [];
  /** What the files hold that the engine has no use for. */
  readonly ignored = new Set<string>();
  private readonly objects = new Map<Kind, Map<string | undefined, Field[]>>();

  add(document: Field, mayBeUnrelated: boolean, impliedKind?: string): void {
    const kind = document.at('kind').text ?? impliedKind;
    const has = (key: string): boolean => document.at(key).isPresent;

    if (document.isList) {
      for (const item of document.items) this.add(item, mayBeUnrelated);
    } else if (kind?.endsWith('List') && has('items')) {
      this.addList(document.at('items'), kind.slice(0, -'List'.length));
    } else if (kind) {
      this.addObject(document, kind);
    } else if (has('apiVersion') || (has('metadata') && has('spec'))) {
      this.problems.push(document.at('kind').problem('is required'));
    } else if (REQUEST_KEYS.some(has)) {
      this.requests.push(document);
    } else if (mayBeUnrelated) {
      this.ignored.add(document.file);
    } else {
      this.problems.push(document.problem('is neither a request, with cluster and spec, nor an object with a kind'));
    }
  }

  all(kind: Kind): Field[] {
    return [...(this.objects.get(kind)?.values() ?? [])].flat();
  }

  /** Namespaces are not compared, because installers leave them out. So a name can be ambiguous. */
  named(kind: Kind, name: string | undefined): Field[] {
    return (name === undefined ? undefined : this.objects.get(kind)?.get(name)) ?? [];
  }

  private addList(items: Field, itemKind: string): void {
    if (items.isSet && !items.isList) this.problems.push(items.problem('must be a list'));
    for (const item of items.items) this.add(item, false, itemKind || undefined);
  }

  private addObject(object: Field, kind: string): void {
    const group = object.at('apiVersion').text?.replace(/\/?v\d\w*$/, '');
    if (!isKind(kind)) {
      this.ignored.add(kind);
    } else if (group !== undefined && group !== GROUPS[kind] && !kind.startsWith('AWS')) {
      this.ignored.add(`${kind} (${group})`);
    } else {
      const byName = this.objects.get(kind) ?? new Map<string | undefined, Field[]>();
      const name = nameOf(object).text;
      this.objects.set(kind, byName.set(name, [...(byName.get(name) ?? []), object]));
    }
  }
}

function isKind(kind: string): kind is Kind {
  return Object.hasOwn(GROUPS, kind);
}

export function nameOf(object: Field): Field {
  return object.at('metadata', 'name');
}

export function labelOf(object: Field, label: string): Field {
  return object.at('metadata', 'labels', label);
}

/** A problem for each object but the first, of several that should be one. */
export function repeats([first, ...others]: Field[]): ManifestProblem[] {
  return others.map((object) => nameOf(object).problem(`is already defined at ${first?.place ?? ''}`));
}

/** Refuses the members of `field` that are not `known`, each with the nearest name that is. */
export function unknownMembers(field: Field, known: readonly string[]): ManifestProblem[] {
  const schema = z.strictObject(Object.fromEntries(known.map((key) => [key, z.unknown().optional()])));
  const strangers = Object.entries(field.members).filter(([key]) => !known.includes(key));
  const resolved = new Resolved(Object.fromEntries(strangers), schema);
  return schemaProblems(schema, resolved.value).map((problem) => resolved.locate(problem));
}

/** Catches a field of the spec that has lost its indentation. */
export function envelopeProblems(object: Field): ManifestProblem[] {
  return unknownMembers(object, ['apiVersion', 'kind', 'metadata', 'spec', 'status']);
}
