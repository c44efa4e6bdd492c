import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { EngineSettings } from '../engine.js';

export type Outcome = 'deleted' | 'already-gone';

export interface RemovalContext {
  aws: Aws;
  settings: EngineSettings;
  force: boolean;
  /** A resource of many parts notes each one here as it goes, by id. */
  parts: Map<string, Pick<CleanupEntry, 'outcome' | 'reason'>>;
}

/**
 * Returns one try at removing a resource, which is repeated for as long as it throws `NotYet` or an AWS error that
 * may pass. An AWS error of class `not-found` means already gone.
 */
export type Remover<Resource> = (context: RemovalContext, resource: Resource) => () => Promise<Outcome>;

/** Trying again will not help. `refusal` is set when AWS certainly left the resource as it was. */
export class CannotRemove extends Error {
  constructor(
    message: string,
    readonly refusal?: AwsError,
  ) {
    super(message);
  }
}
