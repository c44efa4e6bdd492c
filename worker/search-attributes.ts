import type { ConnectionLike } from '@temporalio/client';
import { SEARCH_ATTRIBUTES } from '../contract/workflows.js';

const KEYWORD = 2;

/** Adds those that the namespace lacks. False if it may not, as on Temporal Cloud. */
export async function registerSearchAttributes(connection: ConnectionLike, namespace: string): Promise<boolean> {
  const { operatorService } = connection;
  async function missing(): Promise<string[]> {
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    return Object.values(SEARCH_ATTRIBUTES).filter((name) => Number(customAttributes[name]) !== KEYWORD);
  }

  try {
    const searchAttributes = Object.fromEntries((await missing()).map((name) => [name, KEYWORD]));
    if (Object.keys(searchAttributes).length === 0) return true;
    // Another worker may be adding them too, so the listing decides and not this call.
    await operatorService.addSearchAttributes({ namespace, searchAttributes }).catch(() => undefined);
    return (await missing()).length === 0;
  } catch {
    return false;
  }
}
