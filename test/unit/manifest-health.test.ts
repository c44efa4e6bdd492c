import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { checkRequestSize } from '../../client/manifests/data-checks.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { describeProblem } from '../../client/manifests/problems.js';
import {
  BOOTSTRAP,
  CLUSTER,
  controlPlane,
  deployment,
  load,
  MACHINE,
  object,
  problemsOf,
  SPEC,
  templateRef,
  yaml,
} from '../fixtures/manifests.js';
import { capiCluster, containing, desired, validate, whole } from '../fixtures/whole-cluster.js';

const PREFIX = 'cluster.x-k8s.io';
const [HEAL, FALLBACKS] = ['millwright/heal', 'millwright/fallbacks'];
const [PAUSED, SKIP] = [`${PREFIX}/paused`, `${PREFIX}/skip-remediation`];
const ALL = { [`${PREFIX}/cluster-name`]: 'prod' };
const MASTERS = { [`${PREFIX}/control-plane`]: '' };
const POOL = { [`${PREFIX}/deployment-name`]: 'md' };
const NOT_READY = { type: 'Ready', status: 'False', timeout: '300s' };
const CHECKED = { conditions: [NOT_READY] };

const withMetadata = (document, more) => ({ ...document, metadata: { ...document.metadata, ...more } });
const annotated = (document, annotations) => withMetadata(document, { annotations });
const check = (matchLabels?: object, spec: object = { unhealthyConditions: [NOT_READY] }, name = 'check') =>
  object('MachineHealthCheck', name, { spec: { clusterName: 'prod', selector: { matchLabels }, ...spec } });
const cp = (metadata?: object, spec = {}) =>
  controlPlane({ replicas: 1, machineTemplate: { metadata, infrastructureRef: templateRef('big') }, ...spec });
const md = (metadata?: object) => deployment({ template: { ...deployment().spec.template, metadata } });
const lone = (metadata = {}) =>
  withMetadata(object('Machine', 'lone', { spec: { infrastructureRef: templateRef('small') } }), metadata);

const loaded = (changes, options = {}) =>
  load(whole({ cp: cp(), ...changes }), { bootstrap: BOOTSTRAP, ...options }) as Promise<LoadedManifests>;
const refusalsOf = (changes) => problemsOf(loaded(changes), desired);

/** A field of each machine and pool that has it, by name. */
function fieldIn(manifests, field = 'heal') {
  const { machines, pools } = manifests.desiredRequest();
  return Object.fromEntries([...machines, ...pools].filter((one) => field in one).map((one) => [one.name, one[field]]));
}
const healsOf = async (changes, options?) => fieldIn(await loaded(changes, options));

describe('a MachineHealthCheck', () => {
  const inSeconds = { type: 'Ready', status: 'False', timeoutSeconds: 300 };

  test.each([
    [
      { unhealthyConditions: [NOT_READY], nodeStartupTimeout: '20m0s', maxUnhealthy: '100%' },
      { ...CHECKED, startup: '20m0s', maxUnhealthy: '100%' },
    ],
    [
      {
        checks: { unhealthyNodeConditions: [inSeconds], nodeStartupTimeoutSeconds: 0 },
        remediation: { triggerIf: { unhealthyLessThanOrEqualTo: 0 } },
      },
      { ...CHECKED, startup: '0s', maxUnhealthy: 0 },
    ],
    [{ unhealthyConditions: [{ ...NOT_READY, status: false }] }, CHECKED],
    [
      { nodeStartupTimeout: 0, maxUnhealthy: null },
      { conditions: [], startup: '0' },
    ],
    [{}, { conditions: [] }],
    [{ checks: {} }, { conditions: [] }],
  ])('with %j gives the heal %j', async (spec, heal) => {
    // As people write it: without quotes, YAML takes this for a boolean.
    const files = whole({ check: check(POOL, spec) }).replace('status: false', 'status: False');
    const manifests = await load(files, { bootstrap: BOOTSTRAP });
    expect([fieldIn(manifests), manifests.warnings.filter((one) => /check/i.test(one))]).toEqual([{ md: heal }, []]);
  });

  const labelled = (tier: string) => ({ labels: { tier } });
  const parts = { cp: cp(labelled('a')), md: md(labelled('b')), lone: lone(labelled('c')) };
  const where = (key, operator, values?) => ({ matchExpressions: [{ key, operator, values }] });

  test.each([
    [{ matchLabels: ALL }, ['lone', 'cp-0', 'md']],
    [{ matchLabels: MASTERS }, ['cp-0']],
    [{ matchLabels: { [`${PREFIX}/control-plane-name`]: 'cp' } }, ['cp-0']],
    [{ matchLabels: POOL }, ['md']],
    [{ matchLabels: { tier: 'a' } }, ['cp-0']],
    [{ matchLabels: { tier: 'b', ...ALL } }, ['md']],
    [{ matchLabels: { tier: 'c' } }, ['lone']],
    [where(`${PREFIX}/control-plane`, 'DoesNotExist'), ['lone', 'md']],
    [where(`${PREFIX}/control-plane`, 'Exists'), ['cp-0']],
    [where('tier', 'In', ['a', 'c']), ['lone', 'cp-0']],
    [{ matchLabels: ALL, ...where('tier', 'NotIn', ['a', 'c']) }, ['md']],
  ])('with the selector %j selects only %j', async (selector, names) => {
    expect(Object.keys(await healsOf({ ...parts, check: check(undefined, { selector }) }))).toEqual(names);
  });

  test('selects by the name in the files, when an option renames the cluster', async () => {
    expect(await healsOf({ check: check(ALL) }, { cluster: { name: 'copy' } })).toEqual({
      'cp-0': CHECKED,
      md: CHECKED,
    });
  });

  test.each([
    ["an owner's own labels", { md: withMetadata(md(), labelled('b')), check: check({ tier: 'b' }) }, 'matches no'],
    ['only some of its labels', { check: check({ ...POOL, tier: 'b' }) }, 'matches no'],
    ['another cluster', { check: check(POOL, { clusterName: 'test' }) }, "spec.clusterName: is not the files' cluster"],
    [
      "OpenShift's kind",
      { check: { ...check(POOL), apiVersion: 'machine.openshift.io/v1beta1' } },
      'MachineHealthCheck (machine.openshift.io)',
    ],
  ])('selects nothing by %s, and says so', async (_, changes, warning) => {
    const manifests = await loaded(changes);
    expect([fieldIn(manifests), manifests.warnings]).toEqual([{}, containing(warning)]);
  });

  test("does not select a machine in Millwright's own form", async () => {
    expect(await healsOf({ own: { machines: [MACHINE] }, check: check(ALL) })).not.toHaveProperty(MACHINE.name);
  });

  test('that selects what another does is refused, and one that selects something else is not', async () => {
    const second = (labels) => ({ cp: controlPlane(), a: check(MASTERS), b: check(labels, {}, 'second') });
    expect(await refusalsOf(second(ALL))).toEqual([
      expect.stringMatching(/^in.yaml:\d+: spec.selector: selects cp, and so does the check at in.yaml:\d+/),
    ]);
    expect(await healsOf(second(POOL))).toMatchObject({ 'cp-2': CHECKED, md: { conditions: [] } });
  });

  test.each([
    [{ selector: {} }, 'spec.selector: cannot be empty'],
    [{ selector: undefined }, 'spec.selector: is required'],
    [{ unhealthyCondition: [] }, 'did you mean "unhealthyConditions"'],
    [{ unhealthyConditions: [{ ...NOT_READY, timeout: 300 }] }, 'unhealthyConditions[0].timeout: must be a duration'],
    [{ unhealthyConditions: [{ ...NOT_READY, status: 'Down' }] }, 'unhealthyConditions[0].status: must be one of'],
    [{ checks: { nodeStartupTimeoutSeconds: '10m' } }, 'nodeStartupTimeoutSeconds: must be a number'],
    [{ checks: {}, maxUnhealthy: 1 }, 'spec.maxUnhealthy: unknown field'],
    [{ maxUnhealthy: '140%' }, 'spec.maxUnhealthy: must be a whole number, or a percentage'],
    [{ clusterName: '${CLUSTER_NAME}' }, 'spec.clusterName: has the unexpanded variable'],
  ])('with %j is refused, and does not stop a delete', async (spec, problem) => {
    expect(await refusalsOf({ check: check(POOL, spec) })).toEqual(containing(problem));
    expect((await loaded({ check: check(POOL, spec) })).deletePoolRequests()).toMatchObject([{ name: 'md' }]);
  });

  test('that is paused judges no Node, and turns no healing on', async () => {
    const paused = annotated(check(ALL), { [PAUSED]: '' });
    const idle = { conditions: [], startup: '0s' };
    const manifests = await loaded({ paused });
    expect([fieldIn(manifests), manifests.warnings]).toEqual([{ md: idle }, containing('pauses this check')]);
    expect(await healsOf({ paused, cp: annotated(cp(), { [HEAL]: '{}' }) })).toEqual({ 'cp-0': idle, md: idle });
  });
});

const MACHINE_CONDITIONS = [{ type: 'NodeReady', status: 'False' }];

test.each([
  ['unhealthyRange', { check: check(POOL, { unhealthyRange: '[3-5]' }) }],
  ['remediationTemplate', { check: check(POOL, { remediationTemplate: { name: 'reboot' } }) }],
  ['unhealthyMachineConditions', { check: check(POOL, { unhealthyMachineConditions: MACHINE_CONDITIONS }) }],
  [
    'checks.unhealthyMachineConditions',
    { c: check(POOL, { checks: { unhealthyMachineConditions: MACHINE_CONDITIONS } }) },
  ],
  ['checks.unhealthyExpressions', { c: check(POOL, { checks: { unhealthyExpressions: [{ expression: 'true' }] } }) }],
  ['triggerIf.unhealthyInRange', { check: check(POOL, { remediation: { triggerIf: { unhealthyInRange: '[3-5]' } } }) }],
  ['remediation.templateRef', { check: check(POOL, { remediation: { templateRef: { name: 'reboot' } } }) }],
  ['spec.remediationStrategy', { cp: cp(undefined, { remediationStrategy: { maxRetry: 0 } }) }],
  ['spec.remediation', { cp: cp(undefined, { remediation: { retryPeriodSeconds: 60 } }) }],
  ['spec.strategy.remediation', { md: deployment({ strategy: { remediation: { maxInFlight: 1 } } }) }],
  ['spec.remediation', { md: deployment({ remediation: { maxInFlight: '20%' } }) }],
  ['remediate-machine', { lone: lone({ annotations: { [`${PREFIX}/remediate-machine`]: '' } }) }],
])('%s is named as ignored, with what that costs', async (path, changes) => {
  const manifests = await loaded(changes);
  manifests.desiredRequest();
  expect(manifests.ignored.map(describeProblem)).toEqual(containing(`${path}: is ignored: `));
});

describe.each([SKIP, PAUSED])('the annotation %s', (key) => {
  const metadata = { annotations: { [key]: '' } };

  test.each([
    [{ md: md(metadata) }, { lone: CHECKED, 'cp-0': CHECKED, md: false }],
    [{ cp: cp(metadata) }, { lone: CHECKED, 'cp-0': false, md: CHECKED }],
    [{ lone: lone(metadata) }, { lone: false, 'cp-0': CHECKED, md: CHECKED }],
  ])('exempts what has it, and nothing else (%#)', async (changes, heals) => {
    expect(await healsOf({ lone: lone(), check: check(ALL), ...changes })).toEqual(heals);
  });

  test('exempts a pool that no check selects, and outranks our own annotation', async () => {
    const manifests = await loaded({ md: annotated(md(metadata), { [HEAL]: 'after: 1m' }) });
    expect([fieldIn(manifests), manifests.warnings]).toEqual([{ md: false }, containing('exempts from healing')]);
  });
});

describe('our annotations', () => {
  const fallbacks = [{ instanceType: 'm5.large' }, { marketType: 'OnDemand' }];

  test.each([stringify, JSON.stringify])('give heal and fallbacks to what has them (%#)', async (write) => {
    const heal = { after: '5m', ...CHECKED };
    const annotations = { [HEAL]: write(heal), [FALLBACKS]: write(fallbacks) };
    const manifests = await loaded({
      md: annotated(md(), annotations),
      cp: cp({ annotations }),
      lone: lone({ annotations }),
    });
    expect(fieldIn(manifests)).toEqual({ lone: heal, 'cp-0': heal, md: heal });
    expect(fieldIn(manifests, 'fallbacks')).toEqual({ lone: fallbacks, 'cp-0': fallbacks, md: fallbacks });
    expect(manifests.machinesSoFar().map(({ name }) => name)).toEqual(['lone', 'cp-0', 'md']);
    await checkRequestSize(manifests);
  });

  test.each([
    ['maxUnhealthy: 1', { ...CHECKED, maxUnhealthy: 1 }],
    ['conditions: []', { conditions: [], maxUnhealthy: 3 }],
    [
      'conditions: [{ type: DiskPressure, status: True, timeout: 1m }]',
      { conditions: [{ type: 'DiskPressure', status: 'True', timeout: '1m' }], maxUnhealthy: 3 },
    ],
    ['false', false],
    [false, false],
  ])("outrank a check's fields with %j", async (text, heal) => {
    const spec = { unhealthyConditions: [NOT_READY], maxUnhealthy: 3 };
    expect(await healsOf({ md: annotated(md(), { [HEAL]: text }), check: check(POOL, spec) })).toEqual({ md: heal });
  });

  test.each([
    [HEAL, 'every: 1m\nafter: soon\n', '.after: must be a duration'],
    [HEAL, '{"afer": "5m"}', '.afer: unknown field; did you mean "after"?'],
    [HEAL, '{ after: 5m', ': is not valid YAML or JSON'],
    [HEAL, '', ': must hold one YAML or JSON value'],
    [HEAL, 'true', ': must be false, or an object'],
    [FALLBACKS, '- marketType: Spot\n- marketType: Cheap\n', '[1].marketType: must be one of'],
    [FALLBACKS, 'instanceType: m5.large', ': must be a list'],
    ['millwright/fallback', '[]', ": is none of Millwright's annotations"],
    ['millwright/watch', 'false', ': belongs on the Cluster'],
  ])('are refused at their line: %s with %j', async (key, text, problem) => {
    const files = whole({ md: annotated(md(), { [key]: text }) });
    const line = files.slice(0, files.indexOf(key)).split('\n').length;
    expect(await problemsOf(load(files, { bootstrap: BOOTSTRAP }), validate)).toEqual(
      containing(`in.yaml:${line}: metadata.annotations.${key}${problem}`),
    );
  });

  test('say where snapshots go, from the Cluster', async () => {
    const filesWith = (text) => ({ capi: annotated(capiCluster(), { 'millwright/snapshots': text }) });
    const { cluster } = (await loaded(filesWith('{ s3Uri: "s3://saved/etcd", keep: 5 }'))).desiredRequest();
    expect(cluster.snapshots).toEqual({ s3Uri: 's3://saved/etcd', keep: 5 });
    expect(await refusalsOf(filesWith('s3Uri: saved'))).toEqual(
      containing('millwright/snapshots.s3Uri: must look like'),
    );
  });

  test('turn the watch off, from the Cluster', async () => {
    const watchWith = async (annotations) =>
      (await loaded({ capi: annotated(capiCluster(), annotations) })).desiredRequest().cluster.watch;
    expect([await watchWith({ 'millwright/watch': 'false' }), await watchWith({})]).toEqual([false, undefined]);
    expect(await refusalsOf({ capi: annotated(capiCluster(), { 'millwright/watch': 'never', [HEAL]: '{}' }) })).toEqual(
      containing('millwright/watch: must be true or false', 'millwright/heal: belongs on a MachineDeployment'),
    );
  });
});

describe("an export's Machine", () => {
  const exported = (spec: object) => ({
    md: annotated(md(), { [HEAL]: 'after: 2m', [FALLBACKS]: '[{ instanceType: m5.large }]' }),
    machine: withMetadata(object('Machine', 'md-x', { spec: {} }), { labels: POOL }),
    aws: object('AWSMachine', 'md-x', { spec: { ...SPEC, ...spec } }),
    check: check(POOL),
  });

  test("has its check's heal and its owner's annotations", async () => {
    expect(await healsOf(exported({}))).toEqual({ 'md-x': { ...CHECKED, after: '2m' } });
  });

  test('is adopted without them, and with a warning for each', async () => {
    const manifests = await loaded(exported({ instanceID: 'i-1' }), { adopt: true });
    expect([fieldIn(manifests, 'adopt'), fieldIn(manifests), fieldIn(manifests, 'fallbacks')]).toEqual([
      { 'md-x': true },
      {},
      {},
    ]);
    expect(manifests.warnings.filter((warning) => warning.includes('does not apply to adopted'))).toHaveLength(3);
  });
});

test.each([
  ['YAML', stringify],
  ['flow style', (value) => stringify(value, { collectionStyle: 'flow' })],
  ['JSON', (value) => JSON.stringify(value, null, 1)],
  ['one line', JSON.stringify],
])("a request's heal keeps its conditions, which an object's status does not, in %s", async (_, write) => {
  const heal = { conditions: [NOT_READY, { ...NOT_READY, status: 'Unknown' }] };
  const machines = ['a', 'b'].map((name) => ({ ...MACHINE, name, heal }));
  const withStatus = { ...capiCluster(), status: { conditions: [{ type: 'Ready' }] } };
  const manifests = await load(write([withStatus, { cluster: CLUSTER, machines }]));
  expect(fieldIn(manifests)).toEqual({ a: heal, b: heal });
});

describe('a pause in the files', () => {
  const annotations = { [PAUSED]: 'false' };

  test.each([
    [{ capi: capiCluster({ paused: true }) }, 'spec.paused: pauses Cluster prod'],
    [{ md: deployment({ paused: 'yes' }) }, 'spec.paused: pauses MachineDeployment md'],
    [{ capi: annotated(capiCluster(), annotations) }, `${PAUSED}: pauses Cluster prod`],
    [{ md: annotated(md(), annotations) }, `${PAUSED}: pauses MachineDeployment md`],
    [{ cp: annotated(cp(), annotations) }, `${PAUSED}: pauses KubeadmControlPlane cp`],
  ])('refuses an apply, and no plan, delete or replacement (%#)', async (changes, problem) => {
    expect(await refusalsOf(changes)).toEqual([expect.stringMatching(`^in.yaml:\\d+: .*${problem}.* Remove it`)]);
    const manifests = await loaded(changes);
    expect(manifests.pauses).toEqual(containing(problem));
    expect(manifests.validate()).toEqual({ missing: [] });
    expect(manifests.planRequest().pools).toHaveLength(1);
    expect([...manifests.deleteRequests(), ...manifests.deletePoolRequests()]).toHaveLength(2);
    expect((await loaded(changes, { names: ['cp-0'] })).replaceMachineRequest().name).toBe('cp-0');
  });

  test('refuses a create', async () => {
    const files = yaml(capiCluster({ paused: true }), { cluster: CLUSTER, machines: [MACHINE] });
    expect(await problemsOf(load(files))).toEqual(containing('pauses Cluster prod'));
  });

  test.each([false, null, 'no'])('is not made by paused: %j', async (paused) => {
    const manifests = await loaded({ capi: capiCluster({ paused }), md: deployment({ paused }) });
    expect([manifests.pauses, manifests.desiredRequest().pools.length]).toEqual([[], 1]);
  });
});
