import type { FrozenLaunch } from './resources.js';
import type { StoreLocation } from './tags.js';

/** One way to launch a machine: a spec, and what its lookups resolved to. */
export interface Placement {
  imageId: string;
  rootDeviceName: string;
  /** The image's own volumes that it says to keep after termination, which a launch must overrule. */
  keptVolumes?: { deviceName: string; size?: number }[];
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
  candidates: Candidate[];
  /** The first attempt's, where nothing that comes later can change it. */
  firstLaunch?: FrozenLaunch;
  warnings: string[];
}

export interface Attempt {
  candidate: Candidate;
  token: string;
  allocatedHostId?: string;
  /** Its Elastic IP is still its predecessor's, so it starts with a public address from EC2. */
  awaitsAddress?: boolean;
  replacesSince?: number;
}
