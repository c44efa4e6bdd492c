import type { Field } from './field.js';
import { isTypoOf, nameOf } from './objects.js';
import type { ManifestProblem } from './problems.js';

const CLUSTER_API = 'cluster.x-k8s.io';
const BOOTSTRAP = 'bootstrap.cluster.x-k8s.io';
const CONTROL_PLANE = 'controlplane.cluster.x-k8s.io';
const PROVIDER = 'infrastructure.cluster.x-k8s.io';

/** The kinds that are read, with their API groups: OpenShift, for one, has a `Machine` of its own. */
const GROUPS = {
  AWSCluster: PROVIDER,
  AWSClusterRoleIdentity: PROVIDER,
  AWSMachine: PROVIDER,
  AWSMachineTemplate: PROVIDER,
  AWSManagedControlPlane: CONTROL_PLANE,
  Cluster: CLUSTER_API,
  ClusterClass: CLUSTER_API,
  ClusterResourceSet: 'addons.cluster.x-k8s.io',
  ConfigMap: '',
  KubeadmConfig: BOOTSTRAP,
  KubeadmConfigTemplate: BOOTSTRAP,
  KubeadmControlPlane: CONTROL_PLANE,
  Machine: CLUSTER_API,
  MachineDeployment: CLUSTER_API,
  MachineHealthCheck: CLUSTER_API,
  Secret: '',
};

/** `ControlPlane` stands for that of any provider, kubeadm's included. */
type Kind = Exclude<keyof typeof GROUPS, 'KubeadmControlPlane'> | 'ControlPlane';

/** Hosted control planes have no machines: their API servers run as pods elsewhere, or as a service. */
const HOSTED = /^(Kamaji|Steward|K0smotron|Nested|VCluster|Hosted)ControlPlane$/;

/** Under a foreign API group these kinds still stand for machines, so they get a warning. OpenShift's do not. */
const ASK_FOR_MACHINES = ['KubeadmControlPlane', 'Machine', 'MachineDeployment'];

/** A typo in one of these kinds stops every command, which would otherwise use another cluster, region or account. */
const DESCRIBE_CLUSTER = ['AWSCluster', 'AWSManagedControlPlane', 'Cluster'];

const REQUEST_KEYS = ['cluster', 'machines', 'pools', 'role', 'spec'];

/** Kinds that stand for instances, with what to write in their place. */
const NOT_MADE: [kind: RegExp, advice: string][] = [
  [/^(MachinePool|MachineSet)$/, 'Write it as a MachineDeployment, which becomes a pool'],
  [/^ROSA(ControlPlane|MachinePool)$|^AWSFargateProfile$/, 'They belong to a managed service'],
];

/** The documents of all the files, sorted by kind. */
export class Inventory {
  /** Documents in the engine's own form. */
  readonly requests: Field[] = [];
  readonly problems: ManifestProblem[] = [];
  /** What the files hold that the engine has no use for. */
  readonly ignored = new Set<string>();
  /** Objects that stand for machines which the engine will not make. */
  readonly notMade: ManifestProblem[] = [];
  /** Typos in other kinds. They would lose a machine, but do not stop a command that needs only the cluster. */
  readonly misspelt: ManifestProblem[] = [];
  /** A warning for each file and old API version. Such objects load if their fields are still valid. */
  readonly outdated = new Map<string, ManifestProblem>();
  private readonly objects = new Map<Kind, Map<string | undefined, Field[]>>();

  add(document: Field, mayBeUnrelated: boolean, impliedKind?: string): void {
    const kind = document.at('kind').text ?? impliedKind;
    const has = (key: string): boolean => document.at(key).isPresent;

    if (document.isList) {
      for (const item of document.items) this.add(item, mayBeUnrelated);
    } else if (kind?.endsWith('List') && has('items')) {
      this.addList(document.at('items'), kind.slice(0, -'List'.length));
    } else if (kind) {
      this.addObject(document.withKind(kind), kind);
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

  all(...kinds: Kind[]): Field[] {
    return kinds.flatMap((kind) => [...(this.objects.get(kind)?.values() ?? [])].flat());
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
    const apiVersion = object.at('apiVersion');
    const group = apiVersion.text?.replace(/\/?v\d\w*$/, '');
    if (!isKind(kind)) {
      this.addUnknownKind(object, kind, group);
    } else if (group !== undefined && group !== GROUPS[kind] && !kind.startsWith('AWS')) {
      if (ASK_FOR_MACHINES.includes(kind) && !group.endsWith('openshift.io'))
        this.notMade.push(apiVersion.problem(`is not of ${GROUPS[kind]}, so this ${kind}'s machines are not made`));
      else this.ignored.add(`${kind} (${group})`);
    } else {
      this.keep(kind === 'KubeadmControlPlane' ? 'ControlPlane' : kind, object);

      const [version] = /v1alpha\d$/.exec(apiVersion.text ?? '') ?? [];
      const key = `${version ?? ''} ${object.file}`;
      const message = 'is not read: its fields are taken for those of v1beta2, and some differ. Convert the file';
      if (version && !this.outdated.has(key)) this.outdated.set(key, apiVersion.problem(`${version} ${message}`));
    }
  }

  private keep(kind: Kind, object: Field): void {
    const byName = this.objects.get(kind) ?? new Map<string | undefined, Field[]>();
    const name = nameOf(object).text;
    if (!byName.get(name)?.push(object)) this.objects.set(kind, byName.set(name, [object]));
  }

  private addUnknownKind(object: Field, kind: string, group: string | undefined): void {
    const [meant] =
      Object.entries(GROUPS).find(([known, its]) => isTypoOf(kind, known) && (group ?? its) === its) ?? [];
    const [, advice] = NOT_MADE.find(([pattern]) => pattern.test(kind)) ?? [];
    const isOfClusterApi = group?.endsWith(CLUSTER_API) ?? true;
    // A MachineSet that has an owner comes from an exported MachineDeployment, which is read in its place.
    const isStandalone = isOfClusterApi && !(kind === 'MachineSet' && object.at('metadata', 'ownerReferences').isSet);
    const at = object.at('kind');
    const typos = meant && DESCRIBE_CLUSTER.includes(meant) ? this.problems : this.misspelt;

    if (meant) typos.push(at.problem(`unknown kind; did you mean "${meant}"?`));
    else if (advice && isStandalone) this.notMade.push(at.problem(`this ${kind}'s machines are not made. ${advice}`));
    else if (isOfClusterApi && kind.endsWith('ControlPlane') && !HOSTED.test(kind)) this.keep('ControlPlane', object);
    else this.ignored.add(kind);
  }
}

export function isHosted(controlPlaneKind: string): boolean {
  return HOSTED.test(controlPlaneKind) || ['AWSManagedControlPlane', 'ROSAControlPlane'].includes(controlPlaneKind);
}

function isKind(kind: string): kind is keyof typeof GROUPS {
  return Object.hasOwn(GROUPS, kind);
}
