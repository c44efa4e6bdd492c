import { someOf } from '../../contract/core/lists.js';
import { parseAnnotation, SNAPSHOTS, WATCH } from './annotations.js';
import { awsClusterProblems, fromAwsCluster, identityProblems, type Subnet, subnetsOf } from './aws-cluster.js';
import { asDraft, type Draft, isSame, isSet, markRead, ORIGIN, textOf } from './draft.js';
import { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { BUDGET } from './limits.js';
import { annotationOf, labelOf, nameOf } from './objects.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';
import { CLUSTER_LABEL } from './selectors.js';

const ONE_CLUSTER = 'The files must describe one cluster';
const NAMES_SHOWN = 5;

export interface ClusterDraft {
  fields: Draft;
  /** The name by which the files' objects know the cluster, even if an option gives it another. */
  ownName?: string;
  /** Whether a document describes the cluster, rather than only naming it. */
  isDescribed: boolean;
  /** The AWSCluster's subnets. Empty if other subnets were given in their place. */
  subnets: Subnet[];
  problems: ManifestProblem[];
  /** The problems that show the files to be of several clusters. Any other problem may only follow from that. */
  several: ManifestProblem[];
  /** References to objects that the files do not hold, or that the engine cannot honour. */
  missing: ManifestProblem[];
}

/** The one cluster that the files describe between them, with the options laid over it. */
export function draftCluster(inventory: Inventory, options: ManifestOptions): ClusterDraft {
  const isEks = inventory.all('AWSCluster').length === 0;
  const kind = isEks ? 'AWSManagedControlPlane' : 'AWSCluster';
  const awsClusters = inventory.all(kind);
  const [awsCluster, ...extra] = awsClusters;
  const written = inventory.requests.map((request) => request.at('cluster')).filter(({ isSet }) => isSet);
  const problems = [
    ...awsClusters.flatMap(awsClusterProblems),
    ...extra.map((object) => object.problem(`is a second ${kind}, after ${awsCluster?.place ?? ''}. ${ONE_CLUSTER}`)),
    ...written.filter(({ isMap }) => !isMap).map((field) => field.problem('must be an object with name and region')),
  ];

  const described = awsCluster && fromAwsCluster(awsCluster, inventory);
  // The subnets of an EKS control plane need not be the subnets of its nodes.
  const hasOtherSubnets = options.cluster?.subnets ?? (isEks && written.some((part) => part.at('subnets').isSet));
  const hasOwnIdentity = options.cluster?.identity ?? written.some((part) => part.at('identity').isSet);
  if (described && hasOtherSubnets) described.subnets = undefined;
  const budget = { ...BUDGET };
  const parts = [
    described,
    ...written.filter(({ isMap }) => isMap),
    ...mentionsOfName(inventory).map((name) => ({ name })),
    ...inventory.all('Cluster').map((object) => ({
      watch: annotationOf(object, WATCH),
      snapshots: parseAnnotation(annotationOf(object, SNAPSHOTS), budget, problems),
    })),
  ];
  markRead(parts);
  const inFiles = asDraft(parts.reduce<unknown>((a, b) => merge(a, b, problems), {})) ?? {};
  // An AWSCluster usually has the cluster's name, so that is the default. An AWSManagedControlPlane seldom has.
  if (awsCluster && !isEks && !isSet(inFiles.name)) inFiles.name = nameOf(awsCluster);
  const fields = asDraft(merge(merge(options.defaults, inFiles), options.cluster)) ?? {};

  return {
    fields,
    ownName: textOf(inFiles.name) ?? textOf(fields.name),
    isDescribed: written.length > 0 || !isEks,
    subnets: awsCluster && !hasOtherSubnets ? subnetsOf(awsCluster) : [],
    problems,
    several: severalIn(parts, problems, extra.length > 0),
    missing: awsCluster && !hasOwnIdentity ? identityProblems(awsCluster, inventory) : [],
  };
}

function severalIn(parts: unknown[], problems: ManifestProblem[], hasSecond: boolean): ManifestProblem[] {
  const distinct = (key: string): string[] => [...new Set(parts.flatMap((part) => textOf(asDraft(part)?.[key]) ?? []))];
  const names = distinct('name');
  if (!hasSecond && names.length < 2 && distinct('region').length < 2) return [];
  const which = names.length > 1 ? `, and these name ${someOf(names, NAMES_SHOWN, ', ')}` : '';
  return problems
    .filter(({ message }) => message.endsWith(ONE_CLUSTER))
    .map((problem) => ({ ...problem, message: `${problem.message}${which}. Give each cluster a folder of its own` }));
}

function mentionsOfName(inventory: Inventory): Field[] {
  const withName = inventory.all('Machine', 'MachineDeployment');
  const others = inventory.all('AWSCluster', 'AWSManagedControlPlane', 'ControlPlane', 'AWSMachine');
  return [
    ...inventory.all('Cluster').map(nameOf),
    ...withName.map((object) => object.at('spec', 'clusterName')),
    ...[...others, ...withName].map((object) => labelOf(object, CLUSTER_LABEL)),
  ].filter(({ isSet }) => isSet);
}

/** Merges objects member by member. Where both have a value, that is a conflict if `conflicts` is given; else `b` wins. */
export function merge(a: unknown, b: unknown, conflicts?: ManifestProblem[]): unknown {
  if (!isGiven(b)) return a ?? b;
  if (!isGiven(a)) return b;
  const [left, right] = [asDraft(a), asDraft(b)];
  if (left && right) {
    const own = (draft: Draft, key: string): unknown => (Object.hasOwn(draft, key) ? draft[key] : undefined);
    const keys = Object.keys({ ...left, ...right });
    const members = keys.map((key): [string, unknown] => [key, merge(own(left, key), own(right, key), conflicts)]);
    return { ...Object.fromEntries(members), [ORIGIN]: left[ORIGIN] ?? right[ORIGIN] };
  }
  if (!conflicts) return b;
  if (b instanceof Field && !isSame(a, b)) {
    conflicts.push(b.problem(`differs from ${a instanceof Field ? a.place : 'the AWSCluster'}. ${ONE_CLUSTER}`));
  }
  return a;
}

/** Unlike `isSet`, this counts `""`, which is a real value for `sshKeyName` or a tag. */
function isGiven(value: unknown): boolean {
  return isSet(value) || (value instanceof Field && value.scalar === '');
}
