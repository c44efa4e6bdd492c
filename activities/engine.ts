import type { Client } from '@temporalio/client';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { ClusterRef } from '../model/ledger.js';
import type { KeyRing } from '../sealing/keys.js';
import { Aws, type AwsSessions } from './aws/sessions.js';
import type { EngineSettings, Telemetry } from './aws/settings.js';

export { managerOf } from '../planning/manager.js';

/** What every activity is given as its first argument. */
export interface Engine {
  aws: AwsSessions;
  temporal: Client;
  /** This worker's namespace, as tags name it. */
  manager: string;
  keys: KeyRing;
  settings: EngineSettings;
  telemetry: Telemetry;
  /** Whether the namespace has the engine's search attributes. Setting one that it lacks stalls a workflow. */
  searchable: boolean;
  /** Aborts when this worker stops polling, after which a record that it serves may never answer. */
  stopping?: AbortSignal;
}

/** The engine at work on one cluster, with AWS clients for that cluster's account and region. */
export interface ClusterSession {
  engine: Engine;
  aws: Aws;
  cluster: Cluster;
}

export async function openCluster(engine: Engine, { cluster }: ClusterRef): Promise<ClusterSession> {
  return { engine, aws: await engine.aws.open(cluster), cluster };
}
