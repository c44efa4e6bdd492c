import { expect, test } from 'vitest';
import { preflightRefusals, unhealthyOthers } from '../../planning/preflight.js';

const up = (...names) => names.map((name) => ({ name, isRunning: true }));
const stopped = (name) => ({ name, isRunning: false, state: 'stopped' });
const intent = (action, name, role?, rest = {}) => ({ kind: 'machine', name, action, role, ...rest });
const replace = (name, rest?) => intent('replace', name, 'control-plane', rest);
const create = (name) => intent('create', name, 'control-plane');
const prune = (name) => intent('delete', name);
const FIRST = { deletesFirst: true };
const NO_HOOK = { isEtcdLookedAfter: false };
const BALANCED = { formerFields: ['cluster.controlPlaneTargetGroups'] };
const GROUPED = { formerFields: ['cluster.securityGroups.node'] };

const USUAL = {
  cluster: { name: 'c', region: 'r' },
  masters: up('m0', 'm1', 'm2'),
  isEtcdLookedAfter: true,
  deletedOnPurpose: [],
  formerFields: [],
};

test.each([
  ['a master is replaced', [replace('m0')], {}, []],
  ['a master is replaced with no hook', [replace('m0')], NO_HOOK, [/take control-plane machine m0 out of etcd/]],
  ['a master is pruned with no hook', [prune('m1')], NO_HOOK, [/m1 out of etcd/]],
  ['a node is replaced with no hook', [intent('replace', 'n', 'node')], NO_HOOK, []],
  ["a pool that has a master's name is pruned", [{ ...prune('m0'), kind: 'pool' }], NO_HOOK, []],

  ['the only master is replaced', [replace('m0')], { masters: up('m0') }, []],
  ['every master is pruned', ['m0', 'm1', 'm2'].map(prune), {}, [/Without m0, m1, m2, the cluster's last/]],
  ['the only master becomes a node', [intent('replace', 'm0', 'node')], { masters: up('m0') }, [/last running/]],
  ['the only master is renamed', [prune('m0'), create('new')], { masters: up('m0') }, []],
  ['the one that stays is stopped', [prune('m0')], { masters: [...up('m0'), stopped('m1')] }, [/m1 is stopped/]],

  ['one of three is deleted first', [replace('m0', FIRST)], {}, []],
  ['one of two is deleted first', [replace('m0', FIRST)], { masters: up('m0', 'm1') }, [/no quorum/]],
  ['a third comes before that', [replace('m0', FIRST), create('m2')], { masters: up('m0', 'm1') }, []],
  [
    'another is stopped meanwhile',
    [replace('m0', FIRST)],
    { masters: [...up('m0', 'm1'), stopped('m2')] },
    [/no quorum/],
  ],

  ['a deleted master would come back', [create('m3')], { deletedOnPurpose: ['m3'] }, [/m3 was deleted on purpose/]],
  ['it is replaced by name', [replace('m3')], { deletedOnPurpose: ['m3'] }, []],
  ['a deleted node would come back', [intent('create', 'n', 'node')], { deletedOnPurpose: ['n'] }, []],

  ['the balancers are left out', [intent('none', 'm0', 'control-plane')], BALANCED, [/in no balancer/]],
  ['they are written out as empty', [replace('m0')], { ...BALANCED, cluster: { controlPlaneTargetGroups: [] } }, []],
  ['a request of nodes leaves them out', [intent('create', 'n', 'node')], BALANCED, []],
  ['the groups are left out', [intent('create', 'n', 'node')], GROUPED, [/leaves out cluster.securityGroups/]],
  ['they are written out as none', [replace('m0')], { ...GROUPED, cluster: { securityGroups: {} } }, []],
  ['a request that only prunes leaves them out', [prune('n')], GROUPED, []],

  ['several rules are broken', [replace('m0')], { ...NO_HOOK, ...BALANCED }, [/out of etcd/, /in no balancer/]],
])('when %s', (_, intents, rest, refusals) => {
  expect(preflightRefusals({ ...USUAL, intents, ...rest })).toEqual(refusals.map((one) => expect.stringMatching(one)));
});

test.each([
  [[], undefined],
  [['m0'], undefined],
  [['m1', 'm0'], undefined],
  [['m1', 'm2'], expect.stringMatching(/m0 is healthy, and is not replaced while m1 is stopped; m2 is stopped/)],
])('whether m0 may get a successor while %j are unhealthy', (names, refusal) => {
  const unhealthy = names.map((name) => ({ name, reason: 'stopped' }));
  expect(unhealthyOthers('m0', unhealthy)).toEqual(refusal);
});
