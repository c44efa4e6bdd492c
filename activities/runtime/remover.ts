import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { CleanupTerms } from '../../model/removal.js';
import { isBestEffort } from '../../model/resources.js';
import type { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { EngineSettings } from '../aws/settings.js';
import { NotYet, type RetryLimit } from './waiting.js';

export type Outcome = 'deleted' | 'already-gone';

export interface RemoverContext {
  aws: Aws;
  settings: EngineSettings;
  force: boolean;
  /** A resource of many parts notes each one here as it goes, by id. */
  parts: Map<string, Pick<CleanupEntry, 'outcome' | 'reason'>>;
}

/**
 * Returns a function that tries once to remove a resource. It is called again for as long as it throws `NotYet` or a
 * transient AWS error. An AWS error of class `not-found` means that the resource is already gone.
 */
export type Remover<Resource> = (context: RemoverContext, resource: Resource) => () => Promise<Outcome>;

/** Trying again will not help. `refusal` is set when AWS certainly left the resource as it was. */
export class CannotRemove extends Error {
  constructor(
    message: string,
    readonly refusal?: AwsError,
  ) {
    super(message);
  }
}

const BRIEF_TRIES = 3;

export function retryLimitFor(
  cluster: Cluster,
  kind: string,
  { cleanupMs, briefly, slowShutdown }: CleanupTerms,
): RetryLimit {
  if (kind === 'instance' && slowShutdown === 'wait') return { deadline: Infinity };
  const isBrief = briefly === true || isBestEffort(cluster, kind);
  return { deadline: Date.now() + cleanupMs, maxErrors: isBrief ? BRIEF_TRIES : undefined };
}

/** An instance has been shutting down for longer than the lag window. */
export class SlowShutdown extends NotYet {}
