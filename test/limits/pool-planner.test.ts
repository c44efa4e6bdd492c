import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { markMembers } from '../../model/pool.js';
import { emptyRecord } from '../../model/record.js';
import { settle } from '../../planning/pool-launches.js';
import { dropMembers, poolState } from '../../planning/pool-state.js';
import { dropNeedlessCalls, nextStep } from '../../planning/pool-steps.js';

// The simulation is all computing, and shares its core with other tests.
vi.setConfig({ testTimeout: 240_000 });

const LAG_MS = 5000;
const ZONES = ['a', 'b', 'c'];
const NO_CAPACITY = { type: 'NoCapacity', message: 'none', details: { awsCode: 'InsufficientInstanceCapacity' } };
const CALM = { lagMs: 0, share: 1, isLost: false, diesAtBirth: false, kills: 0 };

/** EC2 as the planner meets it, and the few lines of the activities that carry its steps out. */
class Simulation {
  now = 0;
  instances = [];
  lostReplies = new Map();
  launchTimes = [];
  ledger = emptyRecord('pool').ledger;

  constructor(settings) {
    const options = ZONES.map((zone) => ({ candidate: 0, subnetId: zone, zone }));
    const heal = { everyMs: 1000, afterMs: 3000, maxUnhealthy: '40%' };
    this.ledger.settings = {
      maxSurge: '25%',
      revision: 'first',
      applied: { fields: {} },
      options,
      formerSubnets: [],
      capacityMs: 1e9,
      readyMs: 1e9,
      heal,
      ...settings,
    };
  }

  get live() {
    return this.instances.filter(({ endedAt }) => endedAt === undefined);
  }

  /** A read may be from any moment within the lag. */
  seen(lagMs) {
    const at = this.now - lagMs;
    return this.instances
      .filter(({ launchedAt }) => launchedAt <= at)
      .map((instance) => ({
        ...instance,
        state:
          instance.endedAt <= at
            ? 'terminated'
            : instance.isStopped
              ? 'stopped'
              : at - instance.launchedAt < 1000
                ? 'pending'
                : 'running',
      }));
  }

  end(instance, code) {
    Object.assign(instance, { endedAt: instance.endedAt ?? this.now, stateReason: { code, message: code } });
  }

  tick(goal, { lagMs, share, isLost, diesAtBirth, kills } = CALM) {
    this.now += 1000;
    for (const victim of this.live.slice(0, kills)) this.end(victim, 'Server.SpotInstanceTermination');
    for (const [token, sent] of isLost ? [] : this.lostReplies) {
      settle(
        this.ledger,
        this.ledger.launches.find((launch) => launch.token === token),
        sent,
        this.now,
      );
      this.lostReplies.delete(token);
    }
    const state = poolState(this.ledger, {
      pool: 'p',
      instances: this.seen(lagMs),
      now: this.now,
      lagWindowMs: LAG_MS,
    });
    this.ledger = state.ledger;
    dropNeedlessCalls(this.ledger, undefined);
    const step = nextStep(state, this.ledger.settings, goal, this.now);
    if (step.next === 'launch') for (const planned of step.launches) this.launch(planned, share, isLost, diesAtBirth);
    if (step.next === 'gate' && this.seen(0).every(({ state }) => state !== 'pending'))
      markMembers(this.ledger, step.ids, { stage: undefined });
    if (step.next === 'remove') {
      for (const victim of this.instances.filter(({ id }) => step.ids.includes(id)))
        this.end(victim, 'Client.UserInitiatedShutdown');
      dropMembers(this.ledger, step.ids, this.now);
    }
    return step;
  }

  launch(planned, share, isLost, diesAtBirth) {
    const { revision } = this.ledger.settings;
    const token = `t-${this.launchTimes.push(this.now)}`;
    const launch = { ...planned, token, revision, at: this.now, ids: [], unsettled: {} };
    const made = Array.from({ length: Math.floor(planned.count * share) }, (_, index) => ({
      id: `i-${token}-${index}`,
      zone: planned.zone,
      subnetId: planned.subnetId,
      launchedAt: this.now,
      addresses: [],
      member: { token, revision },
    }));
    if (diesAtBirth) for (const instance of made) this.end(instance, 'Client.InternalError');
    this.instances.push(...made);
    this.ledger.launches.push(launch);
    const sent =
      made.length > 0
        ? { outcome: 'made', value: made.map(({ id }) => id) }
        : { outcome: 'refused', refusal: NO_CAPACITY };
    if (isLost) this.lostReplies.set(token, sent);
    else settle(this.ledger, launch, sent, this.now);
  }

  runToEnd(goal) {
    for (let ticks = 0; this.tick(goal).next !== 'done'; ticks++) expect(ticks).toBeLessThan(2000);
    return this;
  }

  perZone() {
    return ZONES.map((zone) => this.live.filter((instance) => instance.zone === zone).length);
  }
}

const weather = fc.record({
  lagMs: fc.integer({ min: 0, max: LAG_MS - 1 }),
  share: fc.constantFrom(1, 1, 0.5, 0),
  isLost: fc.boolean(),
  diesAtBirth: fc.constantFrom(false, false, false, true),
  kills: fc.constantFrom(0, 0, 0, 1, 3),
});
const size = fc.record({
  replicas: fc.oneof(fc.nat(12), fc.constant(250)),
  maxSurge: fc.constantFrom(0, 1, 3, '25%', '100%'),
});
const surgeOf = ({ replicas, maxSurge }) =>
  Math.max(1, maxSurge === '25%' ? Math.floor(replicas / 4) : maxSurge === '100%' ? replicas : maxSurge);

describe('through lost replies, lag, partial launches and deaths', () => {
  test('a pool never overshoots, whatever it is asked meanwhile, and converges once they stop', () => {
    const event = fc.record({
      weather,
      goal: fc.constantFrom('scale', 'roll', 'heal'),
      revision: fc.constantFrom('first', 'second', 'third'),
    });
    const property = fc.property(size, fc.array(event, { maxLength: 60, size: 'max' }), (settings, events) => {
      const pool = new Simulation(settings);
      for (const { weather, goal, revision } of events) {
        pool.ledger.settings.revision = revision;
        pool.tick(goal, weather);
        expect(pool.live.length).toBeLessThanOrEqual(settings.replicas + surgeOf(settings));
      }
      pool.runToEnd('roll');
      expect(pool.live.map(({ member }) => member.revision)).toEqual(
        Array(settings.replicas).fill(pool.ledger.settings.revision),
      );
      expect(Object.keys(pool.ledger.members).sort()).toEqual(pool.live.map(({ id }) => id).sort());
    });
    fc.assert(property, { numRuns: 150 });
  });

  test('a roll never lowers the number that run, and takes no lagging read for a loss', () => {
    const property = fc.property(size, fc.array(weather, { maxLength: 60, size: 'max' }), (settings, weathers) => {
      const pool = new Simulation(settings).runToEnd('scale');
      pool.ledger.settings.revision = 'second';
      for (const each of weathers) {
        pool.tick('roll', { ...each, kills: 0, diesAtBirth: false });
        expect(pool.seen(0).filter(({ state }) => state === 'running').length).toBeGreaterThanOrEqual(
          settings.replicas,
        );
      }
      expect(pool.ledger.losses).toEqual([]);
    });
    fc.assert(property, { numRuns: 150 });
  });
});

test('a pool stays even over its zones as it grows, rolls and shrinks', () => {
  const property = fc.property(
    fc.array(fc.tuple(fc.nat(40), fc.constantFrom('first', 'second')), { maxLength: 4 }),
    (changes) => {
      const pool = new Simulation({ replicas: 0 });
      for (const [replicas, revision] of changes) {
        Object.assign(pool.ledger.settings, { replicas, revision });
        const counts = pool.runToEnd('roll').perZone();
        expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
      }
    },
  );
  fc.assert(property, { numRuns: 50 });
});

test('a thousand members take twelve calls of at most a hundred', () => {
  const pool = new Simulation({ replicas: 1000 }).runToEnd('scale');
  expect(pool.ledger.launches.map(({ count }) => count).sort((a, b) => a - b)).toEqual([
    33,
    33,
    34,
    ...Array(9).fill(100),
  ]);
});

test('members that die at birth are launched again after a pause that doubles', () => {
  const pool = new Simulation({ replicas: 1 });
  for (let ticks = 0; ticks < 70; ticks++) pool.tick('heal', { ...CALM, diesAtBirth: true });
  const noticedAfterMs = 1000;
  expect(pool.launchTimes.slice(1).map((at, index) => at - pool.launchTimes[index] - noticedAfterMs)).toEqual([
    1000, 2000, 4000, 8000, 16_000, 32_000,
  ]);
});

test.each([
  [2, 12],
  [4, 14],
  [5, 10],
])('with %i of ten stopped, healing has launched %i in all', (stopped, launched) => {
  const pool = new Simulation({ replicas: 10 }).runToEnd('scale');
  for (const instance of pool.live.slice(0, stopped)) instance.isStopped = true;
  for (let ticks = 0; ticks < 30; ticks++) pool.tick('heal');
  expect([pool.instances.length, pool.live.length]).toEqual([launched, 10]);
});

test('healing leaves outdated members, and working ones beyond the count, to a request that can run hooks', () => {
  const pool = new Simulation({ replicas: 4 }).runToEnd('scale');
  Object.assign(pool.ledger.settings, { replicas: 3, revision: 'second' });
  expect(pool.tick('heal')).toEqual({ next: 'done' });
});

test('with no surge, a roll never has more than its replicas, nor fewer than maxUnavailable allows', () => {
  const pace = fc.record({ replicas: fc.integer({ min: 1, max: 12 }), maxUnavailable: fc.integer({ min: 1, max: 4 }) });
  const property = fc.property(pace, fc.array(weather, { maxLength: 40, size: 'max' }), (settings, weathers) => {
    const pool = new Simulation({ ...settings, maxSurge: 0 }).runToEnd('scale');
    pool.ledger.settings.revision = 'second';
    for (const each of weathers) {
      pool.tick('roll', { ...each, kills: 0, diesAtBirth: false });
      expect(pool.live.length).toBeLessThanOrEqual(settings.replicas);
      const running = pool.seen(0).filter(({ state }) => state === 'running');
      expect(running.length).toBeGreaterThanOrEqual(settings.replicas - settings.maxUnavailable);
    }
    expect(pool.runToEnd('roll').live.map(({ member }) => member.revision)).toEqual(
      Array(settings.replicas).fill('second'),
    );
  });
  fc.assert(property, { numRuns: 100 });
});

test.each([
  ['40%', 3],
  ['1%', 3],
  ['0%', 2],
  [0, 2],
])('with a maxUnhealthy of %s and one of two stopped, healing has launched %i in all', (maxUnhealthy, launched) => {
  const pool = new Simulation({ replicas: 2, heal: { everyMs: 1000, afterMs: 3000, maxUnhealthy } }).runToEnd('scale');
  pool.live[0].isStopped = true;
  for (let ticks = 0; ticks < 30; ticks++) pool.tick('heal');
  expect(pool.instances).toHaveLength(launched);
});

test('zones get equal shares, however many subnets each has', () => {
  const options = ['a1', 'b1', 'a2', 'a3'].map((subnetId) => ({
    candidate: 0,
    subnetId,
    zone: subnetId[0],
    isSpreadByZone: true,
  }));
  const { live } = new Simulation({ replicas: 6, options }).runToEnd('scale');
  expect(live.map(({ subnetId }) => subnetId).sort()).toEqual(['a1', 'a2', 'a3', 'b1', 'b1', 'b1']);
});
