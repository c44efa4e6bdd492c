import type { CleanupReport } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { keysSecretName } from '../../model/stored-names.js';
import { AwsError, isAws } from '../aws/errors.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { keepTrying } from '../runtime/waiting.js';
import { RECOVERY_DAYS, retireKeysSecret } from './secret.js';

/** Forgets a deleted cluster's keys. Those in Secrets Manager can be restored for a while. */
export async function removeKeys(engine: Engine, ref: ClusterRef, cleanupMs: number): Promise<CleanupReport> {
  const session = await openCluster(engine, ref);
  const { keys } = await readCluster(session);
  const entry = { kind: 'keys', id: keysSecretName(ref.cluster.name) } as const;
  const report: CleanupReport = { resources: [], warnings: [] };
  try {
    const retire = (): Promise<boolean> => retireKeysSecret(session.aws, ref.cluster);
    if (!(keys && 'sealed' in keys) && (await keepTrying(engine, { deadline: Date.now() + cleanupMs }, retire))) {
      report.resources.push({ ...entry, outcome: 'deleted' });
      report.warnings.push(`the cluster's keys can be restored for ${RECOVERY_DAYS} days, from the secret ${entry.id}`);
    }
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    // With no keys on record this was only a look, in case the record has been lost.
    if (!keys && isAws(error, 'denied')) return report;
    return { ...report, resources: [{ ...entry, outcome: 'left-behind', reason: error.message, awsCode: error.code }] };
  }
  if (keys) await amendCluster(session, { keys: false });
  return report;
}
