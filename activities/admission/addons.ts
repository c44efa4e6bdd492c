import type { Addons } from '../../contract/schemas/kubernetes.js';
import type { ClusterLedger } from '../../model/cluster.js';
import type { Execution } from '../../model/messages.js';
import { asPairs, digestOf } from '../../planning/digest.js';
import type { Engine } from '../engine.js';
import { recordedSealedParts } from '../runtime/recorded-input.js';
import { openPart } from '../runtime/sealed-parts.js';

export interface RequestedAddons {
  addons: Addons;
  digest: string;
}

export async function addonsOf(engine: Engine, request: Execution): Promise<RequestedAddons> {
  const { addons: sealed } = await recordedSealedParts(engine, request);
  const addons = sealed ? await openPart(engine, 'addons', sealed) : [];
  return { addons, digest: digestOf(asPairs(addons)) };
}

/** Add-ons that are as they were last applied are left alone, so an apply can mend a cluster whose API is down. */
export function areAddonsDue({ addons, digest }: RequestedAddons, { addonsDigest }: ClusterLedger): boolean {
  return addonsDigest === AWAITS_FIRST_NODE || (addons.length > 0 && digest !== addonsDigest);
}

/** Stands for the digest from a cluster's start until its add-ons are in, even if it has none. */
export const AWAITS_FIRST_NODE = 'new';

/** Stands for the digest while a change is under way, so that the earlier add-ons are due again if it fails. */
export function halfApplied(digest: string): string {
  return `half/${digest}`;
}

export function areUnderWay({ addonsDigest }: ClusterLedger, digest: string): boolean {
  return addonsDigest === AWAITS_FIRST_NODE || addonsDigest === halfApplied(digest);
}

export function areOthersAsked({ addonsAsked }: ClusterLedger, digest: string): boolean {
  return addonsAsked !== undefined && addonsAsked.digest !== digest;
}
