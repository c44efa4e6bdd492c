import { machineTemplateOf } from './annotations.js';
import type { Contents } from './contents.js';
import { markRead } from './draft.js';
import type { Field } from './field.js';
import { ignoredHealthFields } from './health-checks.js';
import { type ManifestProblem, sortedUnique } from './problems.js';

/** Every other kind is checked whole against a strict schema, or is named as unused. */
const PARTLY_READ = [
  'Cluster',
  'AWSCluster',
  'AWSManagedControlPlane',
  'AWSClusterRoleIdentity',
  'ControlPlane',
  'MachineDeployment',
  'Machine',
] as const;

/** These only tie Cluster API's objects to each other. `metadata` is left to `MARKS`. */
const LINKS =
  /^(metadata|clusterName|selector|providerID|infrastructureTemplate|(infrastructure|controlPlane|config|identity|sourceIdentity)Ref)$/;

/** Values that ask for what happens anyway. */
const AS_IS = /^(minReadySeconds=0|type=RollingUpdate|port=0)$/;

const NODE_SETTING = 'Set it in the nodeRegistration of the KubeadmConfigSpec, or in your own bootstrap data';

/** What it costs to ignore a field, by the end of its kind and path. The first match counts. */
const COSTS: [path: RegExp, cost: string][] = [
  [
    /\.(deletion\.order|deletePolicy)$/,
    'a pool that shrinks gives up its unhealthy and outdated members first, and then its newest',
  ],
  [
    /^MachineDeployment .*\.(rollout\.after|rolloutAfter)$/,
    'no member is replaced at that time. Run millwright replace for the pool',
  ],
  [
    /\.(rollout\.after|rolloutAfter|upgradeAfter|certificatesExpiryDays)$/,
    'no master is replaced for it. Run millwright replace',
  ],
  [
    /\.minReadySeconds$/,
    'a roll goes on as soon as a new machine is ready, so one that fails soon after does not stop it',
  ],
  [/\.(readinessGates|availabilityGates)$/, 'nothing waits for these conditions. An afterCreate hook can'],
  [/\.taints$/, `no Node gets these taints, so any pod may run there. ${NODE_SETTING}`],
  [/\.nodeDeletionTimeout(Seconds)?$/, "it does not limit the wait for a Node's deletion"],
  [
    /^MachineDeployment .*strategy\.type$/,
    'an apply with --allow-replace rolls the pool, and does not wait for you to delete its members',
  ],
  [
    /ControlPlane spec\.(rolloutStrategy|rollout\.strategy)$/,
    "masters are replaced one at a time, as the request's rollout says",
  ],
  [/\.machineNaming(Strategy)?$/, 'Millwright names the machines itself'],
  [/^MachineDeployment .*\.remediation$/, 'maxInFlight does not limit how many members are healed at once'],
  [
    /ControlPlane spec\.remediation(Strategy)?$/,
    "a master's healing is tried three times in a row at most, whatever it says",
  ],
  [/\.revisionHistoryLimit$/, 'there are no MachineSets to go back to. Apply the earlier files'],
  [/\.progressDeadlineSeconds$/, "a roll is limited by the pool's timeouts"],
  [/^Cluster spec\.(clusterNetwork|controlPlaneEndpoint)$/, 'only data that is made from a KubeadmConfigSpec uses it'],
  [/^Cluster spec\.topology$/, 'a ClusterClass is not expanded, so only the objects in the files count'],
  [/ spec\.network\.subnets\.(id|resourceID)$/, 'a subnet in an edge zone is used only by a machine that names it'],
  [/ spec\.network\.subnets\.\w+$/, 'subnets are used as they are, and never made or changed'],
  [/^AWSManagedControlPlane spec\.(?!network$)\w+$/, 'EKS itself is not made or changed'],
];
const UNKNOWN_COST = 'Millwright does not read it, and acts as if it were not there';

/** Labels and annotations that Cluster API acts on. Any other is only a note, or is there for a selector. */
const MARKS: [key: RegExp, cost: string][] = [
  [
    /^(node-role\.kubernetes\.io|(.*\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))\//,
    'no Node gets it',
  ],
  [
    /^pre-(drain|terminate)\.delete\.hook\.machine\.cluster\.x-k8s\.io\//,
    'no delete waits for it. A beforeDelete hook can',
  ],
  [/^machine\.cluster\.x-k8s\.io\/exclude-/, 'the Node is drained, and its volumes are waited for, like any other'],
  [/^cluster\.x-k8s\.io\/delete-machine$/, 'the machine stays until you run millwright delete'],
  [/^cluster\.x-k8s\.io\/remediate-machine$/, 'the machine stays until you run millwright replace'],
  [/^controlplane\.cluster\.x-k8s\.io\/skip-/, 'the control plane is upgraded as if it were not there'],
];

/** The fields that say something and that nothing has read, with what that costs. Each is named once, at its first place. */
export function ignoredFields({ inventory, cluster, defined, templates, generated }: Contents): ManifestProblem[] {
  // A second cluster's objects go unread, and its refusal says so better.
  if (cluster.several.length > 0) return [];
  for (const entry of [...defined, ...templates]) {
    // A KubeadmConfigSpec that goes unused has a warning of its own.
    markRead([entry.fields, entry.zone, entry.secretName, entry.config?.spec]);
  }
  for (const { config } of generated.data.keys()) markRead(config?.fields);

  const found = new Map<string, { field: Field; cost: string; others: number }>();
  const note = (name: string, field: Field, cost: string): void => {
    const first = found.get(name);
    if (first) first.others++;
    else found.set(name, { field, cost, others: 0 });
  };
  const visit = (field: Field, name: string): void => {
    if (!hasUnread(field)) return;
    const cost = costOf(name);
    // What is wholly unread is named as a whole, unless one of its parts has a cost of its own.
    if (cost !== undefined || !(hasRead(field) || hasCostWithin(field, name))) note(name, field, cost ?? UNKNOWN_COST);
    else for (const part of partsOf(field)) visit(part, nameWithin(name, part));
  };
  for (const object of inventory.all(...PARTLY_READ)) {
    const [spec, name] = [object.at('spec'), `${object.at('kind').text ?? ''} spec`];
    if (!spec.isRead) for (const part of partsOf(spec)) visit(part, nameWithin(name, part));
  }
  const owners = inventory.all('ControlPlane', 'MachineDeployment');
  for (const holder of [...owners, ...owners.map(machineTemplateOf), ...inventory.all('Machine')]) {
    const marks = ['labels', 'annotations'].flatMap((part) => Object.entries(holder.at('metadata', part).members));
    for (const [key, mark] of marks) {
      const [, cost] = MARKS.find(([pattern]) => pattern.test(key)) ?? [];
      if (cost) note(key, mark, cost);
    }
  }
  return sortedUnique([
    ...ignoredHealthFields(inventory),
    ...[...found.values()].map(({ field, cost, others }) =>
      field.problem(`is ignored${others > 0 ? `, here and in ${others} more` : ''}: ${cost}`),
    ),
  ]);
}

function costOf(name: string): string | undefined {
  return COSTS.find(([pattern]) => pattern.test(name))?.[1];
}

function hasCostWithin(field: Field, name: string): boolean {
  return costOf(name) !== undefined || partsOf(field).some((part) => hasCostWithin(part, nameWithin(name, part)));
}

/** The items of a list share its name. */
function nameWithin(name: string, { path }: Field): string {
  const key = path.at(-1);
  return typeof key === 'string' ? `${name}.${key}` : name;
}

function partsOf(field: Field): Field[] {
  return [...Object.values(field.members), ...field.items];
}

function hasRead(field: Field): boolean {
  return field.isRead || partsOf(field).some(hasRead);
}

function hasUnread(field: Field): boolean {
  const key = String(field.path.at(-1));
  if (field.isRead || !field.isSet || LINKS.test(key)) return false;
  return field.isMap || field.isList ? partsOf(field).some(hasUnread) : !AS_IS.test(`${key}=${String(field.scalar)}`);
}
