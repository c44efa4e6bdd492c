import fc from 'fast-check';
import { inline } from '../support/bootstrap-data.js';
import { masters, pool } from '../support/fleets.js';

// Random requests and accidents for a cluster of two masters and a pool that heals.

/** What an apply asks for. It is the first apply's, with one or two edits. */
export const FIRST = {
  masters: ['m0', 'm1'],
  masterType: 'm5.large',
  masterGroup: 'extra',
  hopLimit: 1,
  hasPool: true,
  replicas: 2,
  poolType: 'm5.large',
  poolGroup: 'none',
  token: 'first',
};

export type Wanted = typeof FIRST;

const EDITS: Partial<Wanted>[] = [
  { masters: ['m0'] },
  { masters: ['m0', 'm1', 'm2'] },
  { masterType: 'm5.xlarge' },
  { masterGroup: 'none' },
  { masterGroup: 'other', hopLimit: 2 },
  { hopLimit: 2 },
  { hasPool: false },
  { replicas: 4 },
  { poolType: 'm5.xlarge' },
  { poolGroup: 'extra' },
  { poolGroup: 'mistyped' },
  { token: 'second' },
  { token: 'third' },
];

const kind = (weight: number, name: string, fields = {}) => ({
  weight,
  arbitrary: fc.record({ kind: fc.constant(name), ...fields }),
});
const cancelAfterMs = fc.constantFrom(undefined, undefined, undefined, 1500, 4000);
const wanted = fc.subarray(EDITS, { minLength: 1, maxLength: 2 }).map((edits) => Object.assign({ ...FIRST }, ...edits));

const step = fc
  .tuple(
    fc.oneof(
      kind(10, 'applyCluster', { wanted, cancelAfterMs }),
      kind(3, 'scalePool', { replicas: fc.constantFrom(1, 3, 6), cancelAfterMs }),
      kind(1, 'deletePool'),
      kind(4, 'lose', {
        which: fc.constantFrom('m0', 'm1', 'workers', 'newest'),
        state: fc.constantFrom('terminated', 'stopped'),
      }),
      kind(2, 'no capacity', { forMs: fc.constantFrom(3000, 8000) }),
      kind(1, 'denial', {
        action: fc.constantFrom('ModifyInstanceMetadataOptions', 'CreateTags', 'TerminateInstances'),
      }),
    ),
    fc.constantFrom(0, 300, 1000, 2500),
  )
  .map(([what, pauseMs]) => ({ ...what, pauseMs }));

export const scripts = fc.array(step, { minLength: 3, maxLength: 5 });

/** `groups` has the id of each security group that an edit names. */
export function requestFor(wanted: Wanted, groups: Record<string, string>) {
  const store = 'cloud-init-inline';
  const specOf = (instanceType, group) => ({
    instanceType,
    additionalSecurityGroups: groups[group] ? [{ id: groups[group] }] : [],
  });
  const shared = { store, timeouts: { capacity: '5s' } };
  const instanceMetadataOptions = { httpPutResponseHopLimit: wanted.hopLimit };
  const workers = pool({
    ...shared,
    replicas: wanted.replicas,
    spec: specOf(wanted.poolType, wanted.poolGroup),
    bootstrap: inline(wanted.token),
    heal: { every: '500ms' },
  });
  return {
    machines: masters(
      { ...shared, spec: { ...specOf(wanted.masterType, wanted.masterGroup), instanceMetadataOptions } },
      wanted.masters,
    ),
    pools: wanted.hasPool ? [workers] : [],
    allowReplace: true,
    prune: true,
  };
}
