import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { launchForeign } from '../support/account.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { launchesOf, outcomesOf, recordOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const EXTRAS = { publicIP: true, elasticIpPool: {}, tenancy: 'host', dynamicHostAllocation: {} };
const ONE_OF_EACH = [
  machine({ name: 'a', role: 'control-plane', spec: EXTRAS }),
  machine({ name: 'b', store: 'secrets-manager' }),
  machine({ name: 'c', store: 'parameter-store' }),
];
const balancedCluster = () => rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
const bare = ({ name, region }) => ({ name, region });
const findingsOf = ({ findings }) => findings.map(({ kind, machine }) => `${kind} ${machine}`).sort();

let forgetful;
beforeAll(async () => {
  forgetful = await inEmptyNamespace(rig);
});

test('listMachines gives the machines as EC2 has them now, and idle machines cause no AWS calls', async () => {
  const cluster = rig.cluster();
  const { machines } = await rig.millwright.createMachines({ cluster, machines: ONE_OF_EACH.slice(1) });
  await rig.proxy.reset();
  await sleep(1000);
  expect(rig.proxy.calls).toEqual([]);

  expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines });
  await rig.aws.ec2.stopInstances({ InstanceIds: [machines[1].instanceId] });
  const listed = await rig.millwright.listMachines({ cluster, names: ['c', 'unknown'] });
  expect(listed.machines).toMatchObject([{ name: 'c', state: 'stopped' }]);
});

describe('deleteCluster', () => {
  test.each([
    ['with its records', () => rig.millwright],
    ["with Temporal's memory and the key lost", () => forgetful],
  ])('%s removes all that was made, and touches no look-alike', async (_, client) => {
    const cluster = balancedCluster();
    const lookAlike = rig.cluster({ name: `${cluster.name}-2` });
    await rig.millwright.createMachines({ cluster: lookAlike, machines: ONE_OF_EACH });
    await launchForeign(rig.aws, { Name: 'a', [`kubernetes.io/cluster/${cluster.name}`]: 'owned' });
    const bystanders = await rig.holdings();
    await rig.millwright.createMachines({ cluster, machines: ONE_OF_EACH });

    const report = await client().deleteCluster({ cluster });
    expect(await rig.holdings()).toEqual(bystanders);
    expect(report.warnings).toEqual([]);
    expect(outcomesOf(report).sort()).toEqual(
      [
        'address',
        'bucket',
        'host',
        'instance',
        'instance',
        'instance',
        'object',
        'parameter',
        'secret',
        'target',
        'target',
      ].map((kind) => `${kind} deleted`),
    );
  });

  test('finds data whose machine is long gone', async () => {
    const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
    await rig.millwright.createMachine(request(cluster, { store: 'secrets-manager' }));
    rig.proxy.inject({ action: 'DeleteSecret', fault: 'denied' });
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });

    expect(outcomesOf(await rig.millwright.deleteCluster({ cluster: bare(cluster) }))).toEqual(['secret deleted']);
    expect(await rig.kinds()).toEqual([]);
  });

  test('a denied listing is a warning for a store that was not used, and a failure for one that was', async () => {
    const [inline, stored] = [rig.cluster(), rig.cluster()];
    await rig.millwright.createMachine(request(inline, { store: 'cloud-init-inline' }));
    await rig.millwright.createMachine(request(stored, { store: 'secrets-manager' }));
    rig.proxy.inject({ action: 'ListSecrets', times: Infinity, fault: 'denied' });

    const { warnings } = await rig.millwright.deleteCluster({ cluster: inline });
    expect(warnings).toEqual([expect.stringContaining('ListSecrets')]);
    expect(await failureOf(rig.millwright.deleteCluster({ cluster: stored }))).toMatchObject({
      type: 'CleanupIncomplete',
    });
    expect(await rig.kinds()).toEqual([]);
  });
});

describe('in an empty Temporal namespace', () => {
  test('a delete needs only the names of the cluster and the machine', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachines({ cluster, machines: ONE_OF_EACH });
    await rig.proxy.reset();

    await forgetful.deleteMachine({ cluster: bare(cluster), name: 'a' });
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'parameter', 'secret']);
    expect(rig.proxy.count(({ service }) => ['ssm', 'secretsmanager'].includes(service))).toBe(0);
    await Promise.all(['b', 'c'].map((name) => forgetful.deleteMachine({ cluster: bare(cluster), name })));
    expect(await rig.kinds()).toEqual(['bucket']);
  });

  test('a create finds its machine by its tags, and still notices another spec', async () => {
    const cluster = rig.cluster();
    const made = await rig.millwright.createMachine(request(cluster));

    const other = request(cluster, { spec: { instanceType: 'm5.xlarge' } });
    expect(await failureOf(forgetful.createMachine(other))).toMatchObject({ type: 'Conflict' });
    expect(await forgetful.createMachine(request(cluster))).toEqual(made);
    expect(launchesOf(rig, cluster)).toHaveLength(1);
  });

  test('an audit reports what has no record, and fix takes nothing from a live machine', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));

    const report = await forgetful.auditCluster({ cluster, fix: true });
    expect(findingsOf(report)).toEqual(['unrecorded-instance m0', 'unrecorded-resource m0']);
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
  });
});

describe('auditCluster', () => {
  test('reports stopped and lost instances and leftovers; only fix writes, and never to an instance', async () => {
    const cluster = rig.cluster();
    const { machines } = await rig.millwright.createMachines({ cluster, machines: ONE_OF_EACH });
    expect(await rig.millwright.auditCluster({ cluster })).toEqual({ findings: [], warnings: [] });

    await rig.aws.ec2.stopInstances({ InstanceIds: [machines[0].instanceId] });
    await rig.aws.ec2.terminateInstances({ InstanceIds: [machines[1].instanceId] });
    rig.proxy.inject({ action: 'DeleteParameters', fault: 'denied' });
    await failureOf(rig.millwright.deleteMachine({ cluster, name: 'c' }));
    await rig.proxy.reset();

    const expected = ['instance-gone b', 'instance-stopped a', 'left-behind c'];
    expect(findingsOf(await rig.millwright.auditCluster({ cluster }))).toEqual(expected);
    expect(rig.proxy.count(({ write }) => write)).toBe(0);

    const fix = await rig.millwright.start('auditCluster', { cluster, fix: true });
    const { findings } = await fix.result();
    expect((await fix.progress()).machines).toEqual([{ name: 'c', phase: 'data-removed' }]);
    expect(findings.filter(({ fixed }) => fixed)).toMatchObject([{ kind: 'left-behind', machine: 'c' }]);
    expect(await rig.kinds()).toEqual(['address', 'bucket', 'host', 'instance', 'object', 'secret']);
    await recordOf(rig, cluster, 'c').result();
  });

  test('finds data past its ttl, which the record then tries to remove again', async () => {
    const cluster = rig.cluster();
    const denial = rig.proxy.inject({ action: 'DeleteObject', times: Infinity, fault: 'denied' });
    await rig.millwright.createMachine(request(cluster, { bootstrap: { ttl: '100ms' } }));
    await denial.hit;

    const { findings } = await rig.millwright.auditCluster({ cluster });
    expect(findings).toMatchObject([{ kind: 'expired-data', machine: 'm0' }]);
    denial.remove();
    await expect.poll(() => rig.kinds(), { timeout: 60_000, interval: 1000 }).toEqual(['bucket', 'instance']);
  });
});
