import type { Cluster } from '../contract/schemas/cluster.js';
import type { MachineRequest } from '../contract/schemas/requests.js';
import type { Execution } from './ledger.js';

/** A valid `MachineRequest`, with its defaults and without its bootstrap data. */
export interface AcceptedCreate extends Omit<MachineRequest, 'bootstrap' | 'timeouts' | 'adopt'> {
  source: RequestSource;
  /** The id that the machine gets, if this order is the one to make it. */
  incarnation: string;
  digest: string;
  adopts?: string;
  /** Many instances read its stored data, so none may delete it. */
  sharesData?: boolean;
  ttlMs: number;
  capacityMs: number;
  readyMs: number;
  warnings: string[];
  searchable: boolean;
}

export interface CleanupOptions {
  force: boolean;
  drainMs: number;
  cleanupMs: number;
}

/** Any other valid request. Each workflow reads the fields that its own request has. */
export interface AcceptedRequest {
  cluster: Cluster;
  name: string;
  names?: string[];
  fix: boolean;
  onFailure: 'keep' | 'rollback';
  removal: CleanupOptions;
  searchable: boolean;
}

/** Where a machine's request is recorded. Passing this on, and not the request, keeps bootstrap data from being copied. */
export interface RequestSource extends Execution {
  /** The machine's place in a `createMachines` request. */
  index?: number;
}
