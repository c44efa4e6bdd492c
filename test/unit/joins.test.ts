import { expect, test } from 'vitest';
import { joinRefusals, joinsCluster, starterOf } from '../../planning/joins.js';

const up = (name, version?) => ({ name, isRunning: true, version });
const EMPTY = { masters: [], hasInstances: false };
const NODES_ALONE = { masters: [], hasInstances: true };
const running = (...masters) => ({ masters, hasInstances: true });
const RUNNING = running(up('m0'));

const master = (name, rest = {}) => ({ kind: 'machine', name, role: 'control-plane', ...rest });
const node = (name, rest = {}) => ({ kind: 'machine', name, role: 'node', ...rest });
const pool = (name, rest = {}) => ({ kind: 'pool', name, role: 'node', ...rest });
const doing = (effect) => ({ start: { effect, command: 'kubeadm' } });
const [STARTS, JOINS, CHOOSES] = ['starts', 'joins', 'chooses'].map(doing);

test.each([
  ['the first master', EMPTY, master('m0'), true, false],
  ['a node of a new cluster', EMPTY, node('n'), true, false],
  ['a second master', RUNNING, master('m1'), true, true],
  ['a node beside a master', RUNNING, node('n'), false, true],
  ['a successor, whatever else runs', EMPTY, master('m0', { isSuccessor: true }), true, true],
  ['the starter, on a second try', { ...running(up('m1')), awaitedStarter: 'm0' }, master('m0'), true, false],
  ["a pool that has the starter's name", { ...running(up('m1')), awaitedStarter: 'm0' }, pool('m0'), true, true],
  ["a node of someone else's control plane", NODES_ALONE, node('n'), false, true],
  ['a node whose masters come with it', NODES_ALONE, node('n'), true, false],
  ['a master among nodes alone', NODES_ALONE, master('m0'), true, false],
])('whether %s joins a running cluster', (_, status, launch, hasMasters, joins) => {
  expect(joinsCluster(status, launch, hasMasters)).toBe(joins);
});

const joining = (launch) => ({ ...launch, joins: true });
const STOPPED = running({ name: 'm0', isRunning: false });

test.each([
  ['one starter and its joiners', [master('m0', STARTS), master('m1', JOINS), pool('p', JOINS)], EMPTY, []],
  ['two starters', [master('m0', STARTS), node('n', STARTS)], EMPTY, [/m0, n each have data that starts/]],
  ['a pool that starts', [pool('p', STARTS)], EMPTY, [/each member would start its own/]],
  ['a second start', [joining(master('m1', STARTS))], RUNNING, [/starts a new one.*Give it a joinBootstrap/]],
  ['join data that starts', [joining(master('m1', { ...STARTS, hasJoinData: true }))], RUNNING, [/must join/]],
  ['a master whose data may start', [joining(master('m1', CHOOSES))], RUNNING, [/may start a new one/]],
  ['the same data, given to join', [joining(master('m1', { ...CHOOSES, hasJoinData: true }))], RUNNING, []],
  ['a node whose data may start', [joining(node('n', CHOOSES))], RUNNING, []],
  ['a master with nothing to join', [joining(master('m1', JOINS))], STOPPED, [/nothing to join.*delete m0/]],
  ['a node while the masters are stopped', [joining(node('n', JOINS))], STOPPED, []],
])('%s', (_, launches, status, refusals) => {
  expect(joinRefusals(launches, status)).toEqual(refusals.map((pattern) => expect.stringMatching(pattern)));
});

test.each([
  ['the next minor', '1.33 1.33', { m0: '1.34' }, []],
  ['a skipped minor', '1.33 1.33', { m0: '1.35' }, [/skips a minor version from 1.33/]],
  ['the next minor but one, in mid-upgrade', '1.34 1.33', { m0: '1.35' }, [/every master to 1.34 first/]],
  ['going back in mid-upgrade', '1.34 1.33', { m0: '1.33' }, []],
  ['going back afterwards', '1.34 1.34', { m0: '1.33' }, [/cannot be taken back/]],
  ['a node that is older', '1.34 1.34', { n: '1.33' }, []],
  ['a node that is newer', '1.33 1.33', { n: '1.34' }, [/newer than the control plane's 1.33/]],
  ['a node that goes ahead of one master', '1.33 1.33', { m0: '1.34', n: '1.34' }, [/Machine n .* newer/]],
  ['a node that follows every master', '1.33 1.33', { m0: '1.34', m1: '1.34', n: '1.34' }, []],
  ['masters with no version on record', '- -', { m0: '1.40', n: '1.40' }, []],
])('version skew: %s', (_, has, wants, refusals) => {
  const masters = has.split(' ').map((minor, index) => up(`m${index}`, minor === '-' ? undefined : `v${minor}.0`));
  const launches = Object.entries(wants).map(([name, minor]) =>
    joining((name === 'n' ? node : master)(name, { version: `v${minor}.1` })),
  );
  expect(joinRefusals(launches, running(...masters))).toEqual(refusals.map((one) => expect.stringMatching(one)));
});

test.each([
  ['the one whose data starts', [master('m0', { hasJoinData: true }), master('m1', STARTS)], 'm1'],
  ['a master with unread data and other data to join', [master('m0'), master('m1', { hasJoinData: true })], 'm1'],
  ['nobody, if all data joins', [master('m0', { ...JOINS, hasJoinData: true })], undefined],
  ['nobody, in a running cluster', [joining(master('m0', STARTS))], undefined],
  ['never a pool', [pool('p', STARTS)], undefined],
])('the starter is %s', (_, launches, name) => {
  expect(starterOf(launches)?.name).toBe(name);
});
