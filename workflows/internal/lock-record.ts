import type { RecordInput } from '../../model/record.js';
import { keepRecord } from '../support/record.js';

/** The lock on a bucket, or on an instance that is being adopted. Its note stays in the memo once it has closed. */
export function lockRecord(input: RecordInput<'lock'>): Promise<void> {
  return keepRecord('lock', input, { hasNothingLeft: () => true });
}
