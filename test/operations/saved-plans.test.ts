import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { idsIn } from '../../cli/commands/apply.js';
import { folderWith, runCommand } from '../support/command.js';
import { actionsOf, liveOf, pool } from '../support/fleets.js';
import { refuse, serve } from '../support/hooks.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const PLAN_OF_030 = fileURLToPath(new URL('../fixtures/saved-plan-0.3.0.json', import.meta.url));
const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const CHANGED = { type: 'Conflict', message: expect.stringMatching(/^The cluster has changed/) };
const apply = (request) => rig.millwright.applyCluster(request);
const approve = async (request) => ({
  ...request,
  allowReplace: true,
  approved: idsIn(await rig.millwright.planCluster(request)),
});

test('an approved prune spares a pool that was made anew', async () => {
  const cluster = rig.cluster();
  await apply({ cluster, pools: [pool({ replicas: 1 })] });
  const prune = await approve({ cluster, prune: true });
  await apply(prune);
  await apply({ cluster, pools: [pool({ replicas: 1, ...LARGER })] });
  expect(await failureOf(apply(prune))).toMatchObject(CHANGED);
  expect(liveOf(rig, cluster)).toHaveLength(1);
});

test('an older plan overwrites no newer setting, and a scale keeps to the bounds', async () => {
  const cluster = rig.cluster();
  const files = (options = {}) => ({
    cluster,
    pools: [pool({ replicas: { min: 0, max: 2 }, marker: 'a', ...options })],
  });
  await apply(files());
  for (const [planned, newer] of [
    [files({ marker: 'b' }), files({ marker: 'c' })],
    [files({ marker: 'c' }), files({ marker: 'c', replicas: { min: 0, max: 1 } })],
  ]) {
    const older = await approve(planned);
    await apply(newer);
    expect(await failureOf(apply(older))).toMatchObject(CHANGED);
  }
  expect(await failureOf(rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 }))).toMatchObject({
    type: 'InvalidRequest',
    message: expect.stringContaining('from 0 to 1'),
  });
  expect(liveOf(rig, cluster)).toEqual([]);

  const older = await approve({ cluster });
  await apply({ cluster: { ...cluster, watch: false } });
  expect(await failureOf(apply(older))).toMatchObject(CHANGED);
});

test('an approved roll carries on after it has failed half way', async () => {
  const cluster = rig.cluster();
  await apply({ cluster, machines: [machine({ role: 'node' })], pools: [pool({ replicas: 2 })] });
  const files = {
    cluster,
    machines: [machine({ role: 'node', ...LARGER })],
    pools: [pool({ replicas: 2, ...LARGER })],
  };
  let calls = 0;
  const hooks = serve(rig, {
    async beforeDelete() {
      // The machine's first try, and the pool's second member.
      if ([1, 4].includes(++calls)) await refuse();
    },
  });
  const request = await approve({ ...files, rollout: { hooks, maxSurge: 1 } });
  expect((await failureOf(apply(request))).type).toBe('HookFailed');
  expect((await failureOf(apply(request))).message).toContain('half rolled');
  await apply(request);
  expect(actionsOf(await rig.millwright.planCluster(files))).toEqual(['none m0', 'none workers']);
});

test('a saved plan shows its changes with no connection', async () => {
  const file = join(folderWith({}), 'plan.json');
  const planned = await runCommand(`plan -f - --out ${file}`, rig.settings, {
    cluster: rig.cluster(),
    pools: [pool()],
  });
  const [shown, old] = await Promise.all([
    runCommand(`plan --show ${file} --exit-code`, {}),
    runCommand(`plan --show ${PLAN_OF_030}`, {}),
  ]);
  expect(planned.stdout).toContain('create pool workers');
  expect(shown).toMatchObject({ code: 4, stdout: planned.stdout });
  expect(old).toMatchObject({ code: 2, stderr: expect.stringContaining('It still applies') });
});

test("a cluster's delete ends its audits", async () => {
  const cluster = rig.cluster();
  await rig.millwright.scheduleAudit({ cluster }, { every: '24h' });
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.millwright.unscheduleAudit({ cluster })).toEqual({ removed: false });
});
