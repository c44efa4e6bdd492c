import { expect, test } from 'vitest';
import { emptyRecord } from '../../model/record.js';
import { machineState } from '../../planning/machine-state.js';

const cluster = { name: 'c', region: 'us-east-1' };
const clock = { now: 1_000_000, lagWindowMs: 1000 };
const [LONG_AGO, JUST_NOW] = [0, clock.now - 999];

function instance(incarnation, state = 'running') {
  const facts = { cluster: 'c', machine: 'm', incarnation, token: `${incarnation}-0`, role: 'node', extras: [] };
  return { id: `i-${incarnation}`, state, launchedAt: LONG_AGO, facts };
}

function incarnation(id, stage, readyAt = undefined) {
  const resources = [{ kind: 'instance', id: `i-${id}`, incarnation: id, launchedAt: LONG_AGO }];
  return { id, stage, resources, ready: readyAt === undefined ? undefined : { at: readyAt } };
}

function stateOf(ledger, instances, record = {}) {
  const whole = { isOpen: true, queue: [], ledger: { ...emptyRecord('machine').ledger, ...ledger }, ...record };
  const { current, unrecorded, ...state } = machineState(cluster, { record: whole, instances }, clock);
  return { ...state, current: current?.id, unrecorded: unrecorded.map(({ id }) => id) };
}

const established = incarnation('a', 'established', LONG_AGO);
const justMade = incarnation('a', 'established', JUST_NOW);

test.for([
  ['nothing', {}, [], { life: 'absent', current: undefined }],
  [
    'a running machine',
    { machine: established },
    [instance('a')],
    { life: 'established', instanceState: 'running', unrecorded: [] },
  ],
  [
    'a create',
    { machine: incarnation('a', 'making') },
    [instance('a', 'pending')],
    { life: 'creating', instanceState: 'starting', isReadLagging: false },
  ],
  [
    'a delete',
    { machine: incarnation('a', 'removing') },
    [instance('a', 'shutting-down')],
    { life: 'deleting', instanceState: 'gone' },
  ],
  [
    'a replacement',
    { machine: established, successor: incarnation('b', 'making') },
    [instance('b'), instance('a', 'stopped')],
    { life: 'replacing', current: 'a', instanceState: 'stopped', unrecorded: [] },
  ],
  ['a read that lags the create', { machine: justMade }, [], { instanceState: 'starting', isReadLagging: true }],
  ['an instance that EC2 has forgotten', { machine: established }, [], { life: 'established', instanceState: 'gone' }],
  [
    'a twin',
    { machine: established },
    [instance('a'), instance('b')],
    { life: 'established', current: 'a', unrecorded: ['i-b'] },
  ],
  ['tags alone', {}, [instance('a')], { life: 'established', current: 'a', unrecorded: ['i-a'] }],
  ['tags of two incarnations', {}, [instance('b'), instance('a')], { life: 'replacing', current: 'a' }],
  ['tags of a retired incarnation', { retired: ['a'] }, [instance('a')], { life: 'absent' }],
  ['tags of an instance that has ended', {}, [instance('a', 'terminated')], { life: 'absent', unrecorded: [] }],
])('the state of %s', ([, ledger, instances, expected]) => {
  expect(stateOf(ledger, instances)).toMatchObject(expected);
});

test('a closed record lists no instance, and the head of the queue holds the lock', () => {
  const record = { isOpen: false, queue: [{ intent: 'delete' }, { intent: 'create' }] };
  expect(stateOf({ machine: established }, [instance('a')], record)).toMatchObject({
    unrecorded: ['i-a'],
    lockedFor: 'delete',
  });
});
