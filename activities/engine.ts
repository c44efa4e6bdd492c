import type { Client } from '@temporalio/client';
import type { KeyRing } from '../sealing/keys.js';
import type { AwsSessions } from './aws/sessions.js';
import type { EngineSettings } from './aws/settings.js';
import type { Telemetry } from './aws/telemetry.js';

/** What every activity is given as its first argument. */
export interface Engine {
  aws: AwsSessions;
  temporal: Client;
  keys: KeyRing;
  settings: EngineSettings;
  telemetry: Telemetry;
  /** Whether the namespace has the engine's search attributes. Setting one that it lacks stalls a workflow. */
  searchable: boolean;
  /** Aborts when this worker stops polling, after which a record that it serves may never answer. */
  stopping?: AbortSignal;
}
