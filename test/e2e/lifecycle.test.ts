import { describe, expect, test } from 'vitest';
import { describeInstance, tagsOf } from '../support/account.js';
import { request, STORES } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

describe.each(Object.entries(STORES))('with %s', (store, { stores }) => {
  test('a machine is created and deleted, and nothing of it is left', async () => {
    const cluster = rig.cluster();
    const bucket = stores === 'object' ? ['bucket'] : [];

    const made = await rig.millwright.createMachine(request(cluster, { store }));
    expect(made).toMatchObject({ name: 'm0', state: 'running', instanceType: 'm5.large', warnings: [] });
    expect(made.providerID).toBe(`aws:///us-east-1a/${made.instanceId}`);
    expect(tagsOf(await describeInstance(rig.aws, made.instanceId)).Name).toBe('m0');
    expect(await rig.kinds()).toEqual([...bucket, 'instance', ...(stores ? [stores] : [])]);

    const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(report.resources.map(({ kind, outcome }) => `${kind} ${outcome}`)).toEqual([
      'instance deleted',
      ...(stores ? [`${stores} deleted`] : []),
    ]);
    expect(await rig.kinds()).toEqual(bucket);
  });
});
