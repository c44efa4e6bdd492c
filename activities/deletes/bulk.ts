import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { asRemembered } from '../../model/cluster.js';
import { isDisowned, isEnding } from '../../model/instance.js';
import type { ClusterMachine, Finished } from '../../model/inventory.js';
import { type ClusterRef, instanceOf, type Ledger, retire } from '../../model/ledger.js';
import type { CleanupTerms } from '../../model/removal.js';
import { condenseChunks } from '../../model/reports.js';
import { DATA_KINDS, entriesFor, ofKind, type Resource } from '../../model/resources.js';
import { tryToRemove } from '../cleanup/remove.js';
import { awaitTerminated } from '../ec2/terminate.js';
import type { Engine } from '../engine.js';
import { readRecord, recordOf, writeRecord } from '../records/store.js';
import { retryLimitFor } from '../runtime/remover.js';
import { currentWorkflow } from '../runtime/waiting.js';
import type { SurveyedMachine } from '../surveys/survey.js';

// The bulk delete, for plain machines: those that have only an instance and stored data.

/** The instance's id, if its machine is plain and finished, and nobody holds its lock. */
export function terminableInstance({ record, lockedFor, instance }: SurveyedMachine): string | undefined {
  const { machine } = record.ledger;
  if (lockedFor || machine?.stage !== 'established' || !isPlain(record.ledger)) return undefined;
  // Without `ready`, a master may be in balancers that its ledger does not list.
  if (machine.role === 'control-plane' && !machine.ready) return undefined;
  return instance && !isEnding(instance) && !isDisowned(instance, machine.cluster.name) ? instance.id : undefined;
}

function isPlain({ machine, successor, leftovers }: Ledger): boolean {
  const { resources = [] } = machine ?? {};
  const isSimple = (resource: Resource): boolean =>
    resource.kind === 'instance' ? !resource.keptVolumeIds : ofKind([resource], ...DATA_KINDS).length > 0;
  return (
    !successor && leftovers.length === 0 && ofKind(resources, 'instance').length === 1 && resources.every(isSimple)
  );
}

const CONCURRENT_CALLS = 8;

/** An instance that takes longer than this to end is left to a workflow of its own. */
const LONGEST_WAIT_MS = 3 * 60_000;

/**
 * Waits until plain machines' instances have ended, and removes their stored data. It takes no locks: behind the fence
 * nothing new is made, and a second removal is harmless. It tries only briefly, since a machine's own delete tries again.
 */
export async function finishTerminations(
  engine: Engine,
  { cluster }: ClusterRef,
  machines: ClusterMachine[],
  cleanupMs: number,
): Promise<Finished[]> {
  const aws = await engine.aws.open(cluster);
  const limit = pLimit(CONCURRENT_CALLS);
  const deadline = Date.now() + Math.min(cleanupMs, LONGEST_WAIT_MS);

  async function finish({ name, terminable = '' }: ClusterMachine): Promise<Finished> {
    const { ledger } = await limit(() => readRecord(engine, recordOf('machine', aws, cluster.name, name)));
    const { machine, revision } = ledger;
    const instance = instanceOf(machine);
    if (!machine || instance?.id !== terminable || !isPlain(ledger)) return { name, entries: [] };
    const remembered = asRemembered(cluster, [machine.cluster]);
    const terms = (): CleanupTerms => ({ cleanupMs: deadline - Date.now(), briefly: true });
    const [hasEnded, ofData] = await Promise.all([
      awaitTerminated(engine, aws, terminable, retryLimitFor(remembered, 'instance', terms())),
      limit.map(ofKind(machine.resources, ...DATA_KINDS), (data) => tryToRemove(engine, remembered, data, terms())),
    ]);
    const entries = condenseChunks([
      ...(hasEnded ? entriesFor(instance, 'deleted') : []),
      ...ofData.flatMap((outcome) => outcome.entries),
    ]);
    const gone = entries
      .filter(({ outcome }) => outcome !== 'left-behind')
      .map((entry) => ({ ...entry, machine: name }));
    return { name, entries: gone, revision: hasEnded && gone.length === entries.length ? revision : undefined };
  }
  return Promise.all(machines.map(finish));
}

/** Forgets machines whose resources are all gone, and returns their names. A record that is locked, or has changed, is left. */
export async function closeRecords(
  engine: Engine,
  { cluster }: ClusterRef,
  finished: Omit<Finished, 'entries'>[],
  deletedAt: number,
): Promise<string[]> {
  const aws = await engine.aws.open(cluster);
  const by = { ...currentWorkflow(), intent: 'delete' as const };
  const closed = await pLimit(CONCURRENT_CALLS).map(finished, async ({ name, revision }) => {
    const address = recordOf('machine', aws, cluster.name, name);
    const { ledger } = await readRecord(engine, address);
    if (!ledger.machine || ledger.revision !== revision) return [];
    retire(ledger, ledger.machine, ofKind(ledger.machine.resources, 'instance'));
    Object.assign(ledger, {
      revision: revision + 1,
      deletedAt: Math.max(ledger.deletedAt ?? 0, deletedAt),
      writeId: randomUUID(),
    });
    const receipt = await writeRecord(engine, address, { write: { by, ledger }, leave: by.runId });
    return receipt.ledger.writeId === ledger.writeId ? [name] : [];
  });
  return closed.flat();
}
