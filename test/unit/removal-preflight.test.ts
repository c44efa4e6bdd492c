import { expect, test } from 'vitest';
import { preflightRemoval } from '../../planning/removal-preflight.js';

const master = { name: 'm0', isControlPlane: true, isWorking: true, hasEnded: false };
const well = { name: 'other', condition: 'healthy' };
const unhealthy = { name: 'other', condition: 'failing', problem: 'unhealthy in api' };
const down = { name: 'other', condition: 'down', problem: 'stopped' };

test.each([
  ['all is well', {}, [well], [well], 'go'],
  ['its successor is down', {}, [down], [well], 'refuse'],
  ['its successor is unhealthy', {}, [unhealthy], [well], 'wait'],
  ['a master that stays is down', {}, [well], [unhealthy, down], 'refuse'],
  ['a master that stays is unhealthy', {}, [], [well, unhealthy], 'wait'],
  ['it does not work, and neither does another', { isWorking: false }, [well], [down], 'go'],
  ['it is stopped, and its successor is down', { isWorking: false }, [down], [], 'refuse'],
  ['it has ended', { isWorking: false, hasEnded: true }, [down], [down], 'go'],
  ['it is a node, and a master is down', { isControlPlane: false }, [well], [down], 'go'],
  ['it is protected', { protection: 'stop' }, [well], [well], 'refuse'],
  ['it has been made again since the plan', { isOvertaken: true }, [], [well], 'refuse'],
])('when %s', (_, changes, successors, controlPlane, outcome) => {
  expect(preflightRemoval({ leaving: [{ ...master, ...changes }], successors, controlPlane }).outcome).toBe(outcome);
});

test('a prune never takes the last master, as two at once could', () => {
  const outcomeWith = (controlPlane) =>
    preflightRemoval({ leaving: [master], successors: [], controlPlane, isPrune: true }).outcome;
  expect([outcomeWith([]), outcomeWith([well])]).toEqual(['refuse', 'go']);
});
