import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { log } from '@temporalio/activity';
import { withoutBlanks } from '../../contract/validation/parse.js';
import { isWatched } from '../../model/cluster.js';
import { notesAfter } from '../../model/failure-notes.js';
import { type EndedRun, endingOf } from '../../planning/endings.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';

const PATIENCE_MS = 2000;

/** Tells the cluster's record how a workflow ended. It never fails, and a write that is slow goes on after it has returned. */
export async function noteEnding(engine: Engine, ended: EndedRun): Promise<void> {
  const writing = writeEnding(engine, withoutBlanks(ended) as EndedRun).catch((error: unknown) => {
    log.warn("A workflow's ending could not be noted in its cluster's record", { error });
  });
  await Promise.race([writing, sleep(PATIENCE_MS, undefined, { ref: false })]);
}

async function writeEnding(engine: Engine, ended: EndedRun): Promise<void> {
  const session = await openCluster(engine, ended.request);
  const ledger = await readCluster(session);
  const { failures = [] } = ledger;
  const ending = endingOf(ended, isWatched(ledger));
  if (ending && !isDeepStrictEqual(notesAfter(failures, ending), failures)) await amendCluster(session, { ending });
}
