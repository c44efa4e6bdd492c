// Compiled in a project that has installed the light package. Were a type `any`, its expected error would be missed.
import type { Hook, Millwright, MillwrightClient } from 'millwright-aws-client';
import { proxyMillwright } from 'millwright-aws-client/child';

/** A class with private fields could not be made from its public ones. */
export const fake = (members: { [Name in keyof Millwright]: Millwright[Name] }): MillwrightClient => members;

export const wrong: Partial<MillwrightClient> = {
  // @ts-expect-error A plan has changes.
  planCluster: async () => ({ warnings: [] }),
};

// @ts-expect-error A request names its cluster.
export const listing = () => proxyMillwright().listMachines({});

// @ts-expect-error A hook gets machines.
export const hook: Hook = ({ nodes }) => nodes;
