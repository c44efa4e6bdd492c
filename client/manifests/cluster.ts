import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { awsClusterProblems, fromAwsCluster, missingIdentity, subnetsOf } from './aws-cluster.js';
import { type Draft, isSet, open, ORIGIN, Resolved } from './draft.js';
import { Field } from './field.js';
import { type Inventory, labelOf, nameOf } from './inventory.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';

const CLUSTER_LABEL = 'cluster.x-k8s.io/cluster-name';

export interface ClusterDraft {
  fields: Draft;
  /** Whether a document describes the cluster, rather than only naming it. */
  isDescribed: boolean;
  publicSubnets: Field[];
  problems: ManifestProblem[];
  /** References to objects that the files do not hold. */
  missing: ManifestProblem[];
}

/** The one cluster that the files describe between them, with the options laid over it. */
export function draftCluster(inventory: Inventory, options: ManifestOptions): ClusterDraft {
  const awsClusters = inventory.all('AWSCluster');
  const [awsCluster, ...extra] = awsClusters;
  const written = inventory.requests.map((request) => request.at('cluster')).filter(({ isSet }) => isSet);
  const problems = [
    ...awsClusters.flatMap(awsClusterProblems),
    ...extra.map((object) =>
      object.problem(`is a second AWSCluster, after ${awsCluster?.place ?? ''}. ${ONE_CLUSTER}`),
    ),
    ...written.filter(({ isMap }) => !isMap).map((field) => field.problem('must be an object with name and region')),
  ];

  const parts = [
    ...(awsCluster ? [fromAwsCluster(awsCluster, inventory)] : []),
    ...written.filter(({ isMap }) => isMap),
    ...mentionsOfName(inventory).map((name) => ({ name })),
  ];
  const inFiles = open(parts.reduce<unknown>((a, b) => merge(a, b, problems), {})) ?? {};
  // Usually the AWSCluster has the cluster's name, but it need not.
  if (awsCluster && !isSet(inFiles.name)) inFiles.name = nameOf(awsCluster);
  const fields = open(merge(inFiles, options.cluster)) ?? {};

  const subnets = awsCluster && !options.cluster?.subnets ? subnetsOf(awsCluster) : [];
  return {
    fields,
    isDescribed: awsClusters.length + written.length > 0,
    publicSubnets: subnets.filter(({ isPublic }) => isPublic).map(({ id }) => id),
    problems,
    missing: awsCluster && !isSet(fields.identity) ? missingIdentity(awsCluster, inventory) : [],
  };
}

const ONE_CLUSTER = 'The files must describe one cluster';

function mentionsOfName(inventory: Inventory): Field[] {
  const labelled = (['AWSCluster', 'AWSMachine', 'Machine'] as const).flatMap((kind) => inventory.all(kind));
  return [
    ...inventory.all('Cluster').map(nameOf),
    ...inventory.all('Machine').map((machine) => machine.at('spec', 'clusterName')),
    ...labelled.map((object) => labelOf(object, CLUSTER_LABEL)),
  ].filter(({ isSet }) => isSet);
}

/** Merges objects member by member. Where both have a value, that is a conflict if `conflicts` is given; else `b` wins. */
function merge(a: unknown, b: unknown, conflicts?: ManifestProblem[]): unknown {
  if (!isGiven(b)) return a ?? b;
  if (!isGiven(a)) return b;
  const [left, right] = [open(a), open(b)];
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

/** Unlike `isSet`, this counts `""`, which as a key name or a tag's value says something. */
function isGiven(value: unknown): boolean {
  return isSet(value) || (value instanceof Field && value.scalar === '');
}

function isSame(a: unknown, b: Field): boolean {
  if (a instanceof Field && a.source !== undefined) return a.source === b.source;
  return isDeepStrictEqual(new Resolved(a, z.unknown()).value, new Resolved(b, z.unknown()).value);
}
