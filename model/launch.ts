import type { Role } from '../contract/schemas/requests.js';
import type { HookLaunch, Machine } from '../contract/schemas/results.js';
import type { Removal } from './removal.js';
import type { AcceptedCreate, AcceptedRollout } from './requests.js';
import type { FrozenLaunch } from './resources.js';
import type { StoreLocation } from './tags.js';

/** One way to launch a machine: a spec, and what its lookups resolved to. */
export interface Placement {
  imageId: string;
  rootDeviceName: string;
  /** The image's own EBS volumes, and whether it says to keep each after termination. */
  imageDisks?: { deviceName: string; size?: number; isKept?: boolean }[];
  /** The image has cloud-init's `Ec2Kubernetes` datasource, going by its owner or name. */
  isCapaUbuntu?: boolean;
  subnetId: string;
  availabilityZone: string;
  securityGroupIds: string[];
}

export interface Candidate extends Placement {
  /** 0 for the spec itself, then each fallback. */
  index: number;
  instanceType: string;
  marketType: string;
}

export interface PreparedLaunch {
  data?: StoreLocation;
  /** Guards against an `s3Uri` object that changes while the machine is being made. */
  dataDigest: string;
  /** Of the request's own data, whatever a hook gave in its place. */
  bootstrapDigest?: string;
  candidates: Candidate[];
  /** The first RunInstances call, built early unless it needs an address or a host. */
  firstLaunch?: FrozenLaunch;
  warnings: string[];
  /** The data that the launch is to have. */
  chosen: Pick<AcceptedCreate, 'source' | 'ttlMs'>;
  /** The instance that this launch replaces. */
  predecessor?: Machine;
  /** Set if that instance is dead, and must leave the cluster before its successor can join. */
  dead?: Removal;
  /** Set if `beforeLaunch` has yet to run. */
  hookLaunch?: HookLaunch;
  /** A create of its own joins a master to a cluster that has snapshots. */
  savesFirst?: boolean;
}

/** What decides whether a launch joins a running cluster, and with which data. */
export interface JoinTerms {
  requestedAt: number;
  /** Whether the cluster is running, if the request has already found that out. */
  joins?: boolean;
  /** For a successor: the role of the instance that it replaces. */
  replaces?: Role;
  rollout?: AcceptedRollout;
  /** What `beforeLaunch` returned, not yet checked. */
  hookResult?: unknown;
}

export interface Attempt {
  candidate: Candidate;
  token: string;
  allocatedHostId?: string;
  /** Its Elastic IP is still its predecessor's, so it starts with a public address from EC2. */
  awaitsAddress?: boolean;
  replacesSince?: number;
}

/** The machines and pools of a request whose launches are into a running cluster. */
export interface Joiners {
  machines: string[];
  pools: string[];
  /** The master whose kubeadm data starts the cluster, if the request does that. All the others wait for it. */
  founder?: string;
  areAddonsDue?: boolean;
  /** The masters that join a cluster which runs already. Set only if it has snapshots. */
  savesFor?: string[];
}

export const STALE_LAUNCH =
  'a presigned URL was half used up before AWS took its launch; lengthen presignedURLDuration';
