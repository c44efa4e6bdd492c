import { expect, test } from 'vitest';
import { isDown, judgeHealth, mayBeWorking, needsMending } from '../../planning/health.js';

const OK = { system: 'ok', instance: 'ok' };
const instance = (state) => ({ instance: { state } });
const checks = (statuses) => ({ statusChecks: { ...OK, ...statuses } });
const target = (state, reason?) => ({ targets: [{ id: 'api', state, reason }] });
const disrupted = { disruptions: [{ instanceId: 'i-1', reason: 'impaired', since: 0 }] };

test.each([
  [{}, 'healthy', undefined],
  [{ ...checks({ ebs: 'not-applicable' }), ...target('healthy') }, 'healthy', undefined],
  [target('unavailable', 'Target.HealthCheckDisabled'), 'healthy', undefined],
  [{ instance: undefined }, 'unproven', 'not running yet'],
  [{ statusChecks: {} }, 'unproven', 'not ready: its instance status check is initializing'],
  [checks({ system: 'insufficient-data' }), 'unproven', 'not ready: its system status check is insufficient-data'],
  [checks({ instance: 'not-applicable' }), 'unproven', 'not ready: its instance status check is not-applicable'],
  [target('initial'), 'unproven', 'initial in api'],
  [instance('pending'), 'unavailable', 'not running yet'],
  [target('unused', 'Target.NotRegistered'), 'unavailable', 'unused in api: Target.NotRegistered'],
  [target('unavailable', 'Elb.InternalError'), 'unavailable', 'unavailable in api: Elb.InternalError'],
  [checks({ ebs: 'impaired' }), 'failing', 'impaired in its ebs status check'],
  [target('unhealthy', 'Target.Timeout'), 'failing', 'unhealthy in api: Target.Timeout'],
  [disrupted, 'failing', 'impaired'],
  [{ ...checks({ instance: 'initializing' }), ...target('unhealthy') }, 'failing', 'unhealthy in api'],
  [instance('stopping'), 'down', 'stopping'],
  [{ ...instance('stopped'), ...disrupted }, 'down', 'stopped'],
  [{ isUnfit: true, ...target('healthy') }, 'down', 'no longer able to serve'],
  [{ ...instance('shutting-down'), isUnfit: true }, 'gone', 'shutting-down'],
  [{ instance: undefined, isGone: true }, 'gone', 'gone'],
])('%j is %s', (signs, condition, problem) => {
  expect(judgeHealth({ ...instance('running'), ...signs })).toEqual({ condition, problem });
});

test.each([
  ['healthy', [mayBeWorking]],
  ['unproven', [mayBeWorking]],
  ['unavailable', [mayBeWorking, needsMending]],
  ['failing', [needsMending]],
  ['down', [needsMending, isDown]],
  ['gone', [needsMending, isDown]],
])('what follows if an instance is %s', (condition, holding) => {
  expect([mayBeWorking, needsMending, isDown].filter((holds) => holds({ condition }))).toEqual(holding);
});
