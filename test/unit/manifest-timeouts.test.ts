import { expect, test } from 'vitest';
import { BOOTSTRAP, controlPlane, deployment, load, object, problemsOf, templateRef } from '../fixtures/manifests.js';
import { desired, whole } from '../fixtures/whole-cluster.js';

const BOTH = { nodeDrain: '90s', volumeDetach: '30s' };

test.each([
  [{ nodeDrainTimeout: '90s', nodeVolumeDetachTimeout: '30s' }, BOTH],
  [{ deletion: { nodeDrainTimeoutSeconds: 90, nodeVolumeDetachTimeoutSeconds: 30 } }, BOTH],
  [{ nodeDrainTimeout: '0s', nodeVolumeDetachTimeout: '30s' }, { volumeDetach: '30s' }],
  [{ deletion: { nodeDrainTimeoutSeconds: 0 } }, undefined],
])('%j gives a control plane, a pool and a Machine the timeouts %j', async (fields, timeouts) => {
  const template = { infrastructureRef: templateRef('big'), ...fields };
  const cp = controlPlane({ replicas: 1, machineTemplate: fields.deletion ? { spec: template } : template });
  const files = whole({ cp, md: deployment({}, fields), lone: object('Machine', 'lone', { spec: template }) });
  const { machines, pools } = (await load(files, { bootstrap: BOOTSTRAP })).desiredRequest();
  expect([...machines, ...pools].map((entry) => entry.timeouts)).toEqual([timeouts, timeouts, timeouts]);
});

test('a timeout that is no duration is refused at its own field', async () => {
  const files = whole({ md: deployment({}, { deletion: { nodeDrainTimeoutSeconds: -1 } }) });
  expect(JSON.stringify(await problemsOf(load(files, { bootstrap: BOOTSTRAP }), desired))).toMatch(
    /deletion\.nodeDrainTimeoutSeconds.*must be a duration/,
  );
});
