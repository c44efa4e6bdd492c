import fc from 'fast-check';
import { inline } from '../support/bootstrap-data.js';
import { masters, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';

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

const MASTER_EDITS: Partial<Wanted>[] = [
  { masters: ['m0'] },
  { masters: ['m0', 'm1', 'm2'] },
  { masterType: 'm5.xlarge' },
  { masterGroup: 'none' },
  { masterGroup: 'other', hopLimit: 2 },
  { hopLimit: 2 },
];

const POOL_EDITS: Partial<Wanted>[] = [
  { hasPool: false },
  { replicas: 4 },
  { poolType: 'm5.xlarge' },
  { poolGroup: 'extra' },
  { poolGroup: 'mistyped' },
  { token: 'second' },
  { token: 'third' },
];

const kind = (name: string, fields = {}) => fc.record({ kind: fc.constant(name), ...fields });

const cancelAfterMs = fc.constantFrom(undefined, undefined, undefined, undefined, 2500);

const applies = (edits: Partial<Wanted>[]) => {
  const edit = fc.constantFrom(...edits);
  const some = fc.oneof({ weight: 3, arbitrary: fc.tuple(edit) }, { weight: 1, arbitrary: fc.tuple(edit, edit) });
  return kind('applyCluster', { wanted: some.map((chosen) => Object.assign({ ...FIRST }, ...chosen)), cancelAfterMs });
};

const scales = kind('scalePool', { replicas: fc.constantFrom(1, 6), cancelAfterMs: fc.constantFrom(undefined, 2500) });
const shortages = kind('no capacity', { forMs: fc.constantFrom(3000, 6000) });
const denials = kind('denial', {
  action: fc.constantFrom('ModifyInstanceMetadataOptions', 'CreateTags', 'TerminateInstances'),
});
const losses = (...which: string[]) =>
  kind('lose', { which: fc.constantFrom(...which), state: fc.constantFrom('terminated', 'stopped') });

/** A step comes after a pause, or as soon as a hook is called. */
const timed = (steps, ...times) =>
  fc.tuple(steps, fc.constantFrom(...times)).map(([step, after]) => ({ ...step, after }));

/**
 * Perhaps an accident, then a request, and then more of either while that runs. If the request is an apply, it first
 * makes a node of its own, whose launch takes seconds.
 */
function scriptsOf(requests, accidents) {
  const meanwhile = fc.oneof(
    { weight: 2, arbitrary: timed(requests, 1000) },
    { weight: 1, arbitrary: timed(accidents, 1000, 'hook') },
  );
  return fc
    .tuple(
      fc.option(timed(accidents, 0), { freq: 2 }),
      timed(requests, 0),
      fc.array(meanwhile, { minLength: 1, maxLength: 3 }),
    )
    .map(([before, first, others]) => [
      ...(before ? [before] : []),
      { ...first, isSlow: Boolean(first.wanted) },
      ...others,
    ]);
}

const onPool = (edits) =>
  fc.oneof(applies(edits), applies(edits), applies(edits), applies(edits), scales, scales, kind('deletePool'));

/** Steps meet more often when they are about the same thing, so most scripts keep to the masters or to the pool. */
export const scripts = fc.oneof(
  { weight: 3, arbitrary: scriptsOf(applies(MASTER_EDITS), fc.oneof(losses('m0', 'm1', 'newest'), denials)) },
  { weight: 3, arbitrary: scriptsOf(onPool(POOL_EDITS), fc.oneof(shortages, shortages, losses('workers', 'newest'))) },
  {
    weight: 1,
    arbitrary: scriptsOf(
      onPool([...MASTER_EDITS, ...POOL_EDITS]),
      fc.oneof(shortages, denials, losses('m0', 'workers', 'newest')),
    ),
  },
);

/** In a watch script, the cluster also has this node, which heals, and its pool is of spot instances. */
export const HEALED_NODE = 'n0';

export const HEAL_AFTER_MS = 4000;

const nodes = fc.constantFrom('workers', 'workers', 'newest', HEALED_NODE);
const anyMachine = fc.oneof({ weight: 4, arbitrary: nodes }, { weight: 1, arbitrary: fc.constant('m0') });

/** Some are false alarms: a reboot, a canceled event, a Node that soon recovers, and a master, which does not heal. */
const troubles = fc.oneof(
  kind('notice', { which: nodes }),
  kind('notice', { which: fc.constant('workers') }),
  kind('event', { which: anyMachine, event: fc.constantFrom('retirement', 'stop', 'reboot', 'canceled') }),
  kind('not Ready', { which: anyMachine, forMs: fc.constantFrom(undefined, undefined, 1000) }),
  kind('not Ready', { which: nodes, forMs: fc.constantFrom(undefined, 1000, 1000, HEAL_AFTER_MS + 1500) }),
  kind('API outage', { forMs: fc.constant(HEAL_AFTER_MS + 1000) }),
  losses('workers', 'newest', HEALED_NODE),
);

const pauses = kind('pause', { forMs: fc.constantFrom(5000, 10_000) });
const besideHealing = fc.oneof(applies([{ poolType: 'm5.xlarge' }, { poolType: 'm5.xlarge', replicas: 4 }]), scales);

/** A few troubles in any order, in half the scripts with a pause and in half with a request. */
export const watchScripts = fc
  .tuple(
    fc.array(troubles, { minLength: 2, maxLength: 4 }),
    fc.option(pauses, { freq: 2 }),
    fc.option(besideHealing, { freq: 2 }),
  )
  .map((steps) => steps.flat().filter(Boolean))
  .chain((steps) => fc.shuffledSubarray(steps, { minLength: steps.length }))
  .chain((steps) => fc.tuple(...steps.map((step) => timed(fc.constant(step), 0, 1500, 1500, 'hook'))));

/** Played first, so that even the smallest sample has each kind of trouble. */
export const KNOWN_TROUBLES = [
  [
    { kind: 'pause', forMs: 10_000, after: 0 },
    { kind: 'event', which: HEALED_NODE, event: 'retirement', after: 2500 },
    { kind: 'notice', which: 'workers', after: 0 },
    { kind: 'not Ready', which: 'm0', after: 0 },
  ],
  [
    { kind: 'not Ready', which: HEALED_NODE, after: 0 },
    { kind: 'API outage', forMs: HEAL_AFTER_MS + 1000, after: 1000 },
    { kind: 'applyCluster', wanted: { ...FIRST, poolType: 'm5.xlarge' }, cancelAfterMs: 6000, after: 0 },
    { kind: 'notice', which: 'workers', after: 0 },
  ],
];

/** `groups` has the id of each security group that an edit names. */
export function requestFor(wanted: Wanted, groups: Record<string, string>, isWatchScript: boolean) {
  const store = 'cloud-init-inline';
  const specOf = (instanceType, group) => ({
    instanceType,
    additionalSecurityGroups: groups[group] ? [{ id: groups[group] }] : [],
  });
  const shared = { store, timeouts: { capacity: '5s' } };
  const instanceMetadataOptions = { httpPutResponseHopLimit: wanted.hopLimit };
  const heal = { every: '500ms', ...(isWatchScript && { after: `${HEAL_AFTER_MS}ms`, maxUnhealthy: '100%' }) };
  const workers = pool({
    ...shared,
    replicas: wanted.replicas,
    spec: { ...specOf(wanted.poolType, wanted.poolGroup), ...(isWatchScript && { marketType: 'Spot' }) },
    ...(isWatchScript && { fallbacks: [{ marketType: 'OnDemand' }] }),
    bootstrap: inline(wanted.token),
    heal,
  });
  const masterSpec = { ...specOf(wanted.masterType, wanted.masterGroup), instanceMetadataOptions };
  return {
    machines: [
      ...masters({ ...shared, spec: masterSpec }, wanted.masters),
      ...(isWatchScript ? [machine({ ...shared, name: HEALED_NODE, heal })] : []),
    ],
    pools: wanted.hasPool ? [workers] : [],
    allowReplace: true,
    prune: !wanted.hasPool || wanted.masters.length < FIRST.masters.length,
  };
}
