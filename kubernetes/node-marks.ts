import type { V1Node, V1Taint } from '@kubernetes/client-node';
import { type Api, hasCode, unlessMissing } from './api.js';
import { nameOf } from './nodes.js';

// What the adapter writes on Nodes. It notes which marks are its own, and lifts no others.

const CORDONED = 'millwright/cordoned';
const DEADLINE = 'millwright/deadline';
const EXCLUDED = 'millwright/excluded-from-balancers';
const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const OUTDATED: V1Taint = { key: 'millwright/outdated', effect: 'PreferNoSchedule' };

/** Cluster API puts this taint in every node's join data, and only its own controllers lift it. */
const CLUSTER_API_TAINT = 'node.cluster.x-k8s.io/uninitialized';

/** When each wait began. The Node holds the times, so that they outlast a retry of the hook. */
export const BEGAN = { nodeDrain: 'millwright/draining-since', volumeDetach: 'millwright/detaching-since' };

/** In a patch, `null` removes. */
interface Patch {
  annotations?: Record<string, string | null>;
  labels?: Record<string, string | null>;
  spec?: { unschedulable?: true | null; taints?: V1Taint[] };
}

/** Gives the patch that a Node needs, if any. */
type Change = (node: V1Node) => Patch | undefined;

/** Returns the Node as changed. A patch replaces all taints, so it is valid only for the Node as it was read. */
export async function changeNode(api: Api, node: V1Node, change: Change): Promise<V1Node> {
  const patch = change(node);
  if (!patch) return node;
  const { spec, ...metadata } = patch;
  const name = nameOf(node);
  const body = { metadata: { ...metadata, resourceVersion: node.metadata?.resourceVersion }, spec };
  try {
    return (await api.core.patchNode({ name, body }).catch(unlessMissing)) ?? node;
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
    const latest = await api.core.readNode({ name }).catch(unlessMissing);
    return latest && latest.metadata?.uid === node.metadata?.uid ? changeNode(api, latest, change) : node;
  }
}

/** Cordons a Node, takes it out of Services' balancers, and starts the drain's clock. */
export const markLeaving: Change = ({ metadata, spec }) => {
  const cordons = !spec?.unschedulable;
  const excludes = metadata?.labels?.[EXCLUDE_LABEL] === undefined;
  // On a Node that has been uncordoned, the times are those of an earlier drain.
  const begins = cordons || !metadata?.annotations?.[BEGAN.nodeDrain];
  if (!begins && !excludes) return undefined;
  return {
    annotations: {
      ...(cordons && { [CORDONED]: 'true' }),
      ...(excludes && { [EXCLUDED]: 'true' }),
      ...(begins && { [BEGAN.nodeDrain]: new Date().toISOString(), [BEGAN.volumeDetach]: null }),
    },
    ...(excludes && { labels: { [EXCLUDE_LABEL]: 'true' } }),
    spec: { unschedulable: true },
  };
};

/** As `markLeaving`, and for good: the instance ends at `deadline` whatever anyone does. */
export function markDoomed(deadline: string): Change {
  return (node) => {
    const patch = markLeaving(node);
    if (node.metadata?.annotations?.[DEADLINE]) return patch;
    return { ...patch, annotations: { ...patch?.annotations, [DEADLINE]: deadline } };
  };
}

export const markDetaching: Change = ({ metadata }) =>
  metadata?.annotations?.[BEGAN.volumeDetach]
    ? undefined
    : { annotations: { [BEGAN.volumeDetach]: new Date().toISOString() } };

export const unmarkLeaving: Change = ({ metadata: { annotations = {} } = {} }) => {
  const notes = [CORDONED, EXCLUDED, ...Object.values(BEGAN)].filter((key) => key in annotations);
  if (notes.length === 0 || DEADLINE in annotations) return undefined;
  return {
    annotations: Object.fromEntries(notes.map((key) => [key, null])),
    ...(notes.includes(EXCLUDED) && { labels: { [EXCLUDE_LABEL]: null } }),
    ...(notes.includes(CORDONED) && { spec: { unschedulable: null } }),
  };
};

/** Steers evicted pods away from a Node that a later wave drains, so that each pod moves once. */
export const markOutdated: Change = ({ spec: { taints = [] } = {} }) =>
  taints.some(({ key }) => key === OUTDATED.key) ? undefined : { spec: { taints: [...taints, OUTDATED] } };

export const unmarkOutdated = withoutTaint(OUTDATED.key);

export const markInitialized = withoutTaint(CLUSTER_API_TAINT);

function withoutTaint(unwanted: string): Change {
  return ({ spec: { taints = [] } = {} }) => {
    const others = taints.filter(({ key }) => key !== unwanted);
    return others.length < taints.length ? { spec: { taints: others } } : undefined;
  };
}
