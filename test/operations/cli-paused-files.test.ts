import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { object } from '../fixtures/manifests.js';
import { folderWith, runCommand } from '../support/command.js';
import { idsOf } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

test('paused files launch nothing by an apply or a create, and still plan, replace and delete', async () => {
  const cluster = rig.cluster();
  const [old, added] = ['old', 'added'].map((name) => machine({ name }));
  const { instanceId } = await rig.millwright.createMachine({ cluster, ...old });
  const files = [object('Cluster', cluster.name, { spec: { paused: true } }), { cluster, machines: [old, added] }];
  const run = (words: string) => runCommand(`${words} -f -`, rig.settings, files);
  const saved = join(folderWith({}), 'plan.json');
  const stderr = expect.stringContaining('spec.paused: pauses Cluster');

  for (const words of ['apply --yes', 'create', `plan --out ${saved}`])
    expect(await run(words)).toMatchObject({ code: 2, stderr });
  for (const words of ['plan', 'validate']) expect(await run(words)).toMatchObject({ code: 0, stderr });
  expect([idsOf(rig, cluster), existsSync(saved)]).toEqual([[instanceId], false]);

  expect(await run('replace old')).toMatchObject({ code: 0 });
  expect(idsOf(rig, cluster)).toEqual([expect.not.stringMatching(instanceId)]);
  expect(await run('delete --yes')).toMatchObject({ code: 0 });
  expect(idsOf(rig, cluster)).toEqual([]);
});
