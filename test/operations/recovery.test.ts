import { describe, expect, test } from 'vitest';
import { launchesOf, recordOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, untilProgress } from '../support/waiting.js';

const rig = useRig();

const idsOf = (cluster) => launchesOf(rig, cluster).map(({ instanceId }) => instanceId);

describe('after an operator terminates', () => {
  /** The create vanishes with its launch sent and the reply unread. */
  async function terminateDuringLaunch(cluster) {
    rig.proxy.configure({ lagMs: 1000 });
    const lost = rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' });
    const { workflowId } = await rig.millwright.start('createMachine', request(cluster));
    await lost.hit;
    await rig.temporal.workflow.getHandle(workflowId).terminate();
    lost.remove();
  }

  test('a create, an audit says so and the next create finishes it', async () => {
    const cluster = rig.cluster();
    await terminateDuringLaunch(cluster);

    expect((await rig.millwright.auditCluster({ cluster })).findings).toMatchObject([{ kind: 'unfinished' }]);
    expect([(await rig.millwright.createMachine(request(cluster))).instanceId]).toEqual(idsOf(cluster));
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });

  test('a create, its token is not sent again once a search shows the instance', async () => {
    const cluster = rig.cluster();
    const terminate = () => rig.temporal.workflow.getHandle(cluster.name).terminate();
    rig.proxy.inject({ action: 'RunInstances', fault: { after: terminate } });
    await failureOf(rig.millwright.createMachine(request(cluster), { workflowId: cluster.name }));

    expect([(await rig.millwright.createMachine(request(cluster))).instanceId]).toEqual(idsOf(cluster));
    expect(rig.proxy.count('RunInstances')).toBe(1);
  });

  test('a create, the next delete removes what it made', async () => {
    const cluster = rig.cluster();
    await terminateDuringLaunch(cluster);

    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(idsOf(cluster)).toHaveLength(1);
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('a record, a create makes no twin and a delete misses nothing, though no read shows the instance', async () => {
    const cluster = rig.cluster();
    const made = await rig.millwright.createMachine(request(cluster));
    await recordOf(rig, cluster).terminate();
    await rig.proxy.reset();

    expect(await rig.millwright.createMachine(request(cluster))).toEqual(made);
    expect(rig.proxy.calls.filter(({ params }) => Object.values(params).includes('tag:millwright/machine'))).toEqual(
      [],
    );
    await recordOf(rig, cluster).terminate();
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('the record of a create in flight, that create still ends with one instance', async () => {
    const cluster = rig.cluster();
    rig.proxy.inject({ action: 'RunInstances', fault: { after: () => recordOf(rig, cluster).terminate() } });

    const made = await rig.millwright.createMachine(request(cluster));
    expect(await rig.millwright.createMachine(request(cluster))).toEqual(made);
    expect(idsOf(cluster)).toEqual([made.instanceId]);
  });

  test('a delete, the next one finishes the job', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { spec: { publicIP: true, elasticIpPool: {} } }));
    rig.proxy.configure({ shuttingDownMs: FOR_EVER });
    const { workflowId } = await rig.millwright.start('deleteMachine', { cluster, name: 'm0' });
    await rig.proxy.waitFor('TerminateInstances');
    await rig.temporal.workflow.getHandle(workflowId).terminate();
    rig.proxy.configure({ shuttingDownMs: 0 });

    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
    expect(await rig.kinds()).toEqual(['bucket']);
  });
});

describe.each([
  ['AWS is unreachable', () => rig.proxy.unreachable(true), /waiting for AWS.*ECONN/],
  ['credentials are expired', () => rig.proxy.inject({ times: Infinity, fault: 'expired' }), /credentials.*expired/],
  ['AWS throttles every call', () => rig.proxy.inject({ times: Infinity, fault: 'throttle' }), /AWS is throttling/],
])('while %s', (_, begin, reason) => {
  test('a create and a delete wait, show why, and carry on', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster, { name: 'old' }));
    await begin();

    const timeouts = { capacity: '0s' };
    const operations = [
      await rig.millwright.start('createMachine', request(cluster, { name: 'new', timeouts })),
      await rig.millwright.start('deleteMachine', { cluster, name: 'old' }),
    ];
    await Promise.all(operations.map((operation) => untilProgress(operation, reason)));
    await rig.proxy.reset();
    await Promise.all(operations.map((operation) => operation.result()));
    expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([{ name: 'new' }]);
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });
});
