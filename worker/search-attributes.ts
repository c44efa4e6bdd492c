import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionLike } from '@temporalio/client';
import { SEARCH_ATTRIBUTES } from '../contract/core/workflows.js';
import { hasStatus } from './connection.js';
import type { Logger } from './logging.js';
import { SettingsError, type WorkerSettings } from './settings.js';

const NAMES = Object.values(SEARCH_ATTRIBUTES);
const KEYWORD = 2;

/** A server caches its attributes: for two seconds on SQL, and for a minute on Elasticsearch. */
const CACHE_REFRESH_MS = 2000;
const SPREAD_MS = 90_000;

/**
 * Adds the engine's search attributes to the namespace, if it may, and says whether workflows can now set them all.
 * A workflow that sets one which the server does not know yet stalls, so this waits until the server does.
 */
export async function registerSearchAttributes(connection: ConnectionLike, namespace: string): Promise<boolean> {
  await addMissing(connection, namespace).catch(() => undefined);
  // Another worker may have added them meanwhile, so the listing decides and not that call.
  const types = await listTypes(connection, namespace).catch(() => undefined);
  // Where the list is closed to workers, a search still shows whether an operator has added them.
  if (!types) return canSearch(connection, namespace).catch(() => false);
  if (NAMES.some((name) => types[name] !== KEYWORD)) return false;

  const isKnown = (): Promise<boolean> => canSearch(connection, namespace).catch(() => true);
  if (await isKnown()) return true;
  const deadline = Date.now() + SPREAD_MS;
  do await sleep(CACHE_REFRESH_MS);
  while (!(await isKnown()) && Date.now() < deadline);
  // The search asked one host. Each of the others has a cache of its own.
  await sleep(CACHE_REFRESH_MS);
  return isKnown();
}

/** Whether this worker's workflows are to set search attributes, as `MILLWRIGHT_SEARCH_ATTRIBUTES` asks. */
export async function chooseSearchAttributes(
  mode: WorkerSettings['searchAttributes'],
  { client, namespace }: { client: ConnectionLike; namespace: string },
  logger: Logger,
): Promise<boolean> {
  if (mode === 'off') return false;
  if (await registerSearchAttributes(client, namespace)) return true;
  const advice = `Add ${NAMES.join(', ')} to namespace "${namespace}" as Keyword attributes`;
  if (mode === 'on') throw new SettingsError(`MILLWRIGHT_SEARCH_ATTRIBUTES is on, but some are missing. ${advice}.`);
  logger.info(`Running without search attributes. ${advice}, then restart the worker`);
  return false;
}

async function listTypes(
  { operatorService }: ConnectionLike,
  namespace: string,
): Promise<Record<string, number | undefined>> {
  return (await operatorService.listSearchAttributes({ namespace })).customAttributes;
}

async function addMissing(connection: ConnectionLike, namespace: string): Promise<void> {
  const types = await listTypes(connection, namespace);
  const missing = NAMES.filter((name) => !(name in types));
  if (missing.length === 0) return;
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  await connection.operatorService.addSearchAttributes({ namespace, searchAttributes });
}

async function canSearch({ workflowService }: ConnectionLike, namespace: string): Promise<boolean> {
  try {
    const query = NAMES.map((name) => `${name} = 'any'`).join(' AND ');
    await workflowService.countWorkflowExecutions({ namespace, query });
    return true;
  } catch (error) {
    if (hasStatus(error, 'INVALID_ARGUMENT')) return false;
    throw error;
  }
}
