// The shapes in this file are stored in a cluster's record.

/** Something that needs a person. */
export interface AttentionEntry {
  kind: 'cluster' | 'machine' | 'pool';
  name: string;
  /** Whole sentences, as is `nextStep`. */
  cause: string;
  nextStep: string;
  /** When it was first seen. */
  since: number;
}

/** What the watch last saw. It is written only when it changes. */
export interface Seen {
  attention: AttentionEntry[];
  /** The masters' Kubernetes versions, or with no masters the nodes'. */
  versions: string[];
  /** The pools that have all their members running. */
  fullPools: string[];
  /** The namespace that has taken the cluster over. */
  managedBy?: string;
}

export interface Pause {
  by?: string;
  reason?: string;
  at: number;
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, '');
}

export function describePause(cluster: string, { by, reason, at }: Pause): string {
  const when = timeOf(at);
  return `Cluster ${cluster} was paused${by ? ` by ${by}` : ''} at ${when}${reason ? `: ${reason.replace(/\.$/, '')}` : ''}.`;
}
