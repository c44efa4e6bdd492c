import { describe, expect, test } from 'vitest';
import { oldRevisionOf } from '../../compat/0.2.0/stored.js';
import { descriptiveTags } from '../../contract/core/ec2.js';
import { fitFailure } from '../../model/failure.js';
import { settingsFor } from '../../model/fields.js';
import { fitMachines } from '../../model/reports.js';
import { fitChanges, planMachine, planPool } from '../../planning/changes.js';
import { specDigest } from '../../planning/digest.js';
import { fieldsOf } from '../../planning/fields.js';
import { differencesOf } from '../../planning/launch-form.js';
import { recoverSpec } from '../../planning/recover.js';

const CLUSTER = { name: 'c', region: 'us-east-1', securityGroups: { node: 'sg-node', controlplane: 'sg-cp' } };
const BASE = {
  cluster: CLUSTER,
  name: 'm',
  role: 'node',
  kubernetesVersion: 'v1.31.0',
  spec: { instanceType: 'm5.large' },
};
const INSTANCE = {
  id: 'i-1',
  zone: 'us-east-1a',
  state: 'running',
  interfaces: [{ id: 'eni-1' }],
  securityGroupIds: ['sg-node'],
  metadataOptions: {},
};

const changed = ({ cluster, spec, ...rest }) => ({
  ...BASE,
  ...rest,
  cluster: { ...CLUSTER, ...cluster },
  spec: { ...BASE.spec, ...spec },
});
const rowOf = ({ action, fields }) => [action, ...fields.map(({ path }) => path)].join(' ');

function plan(changes, current = {}) {
  const request = changed(changes);
  const incarnation = { id: 'one', stage: 'established', role: 'node', resources: [{ kind: 'instance', id: 'i-1' }] };
  const applied = { fields: fieldsOf(BASE), settings: settingsOf(BASE) };
  return planMachine(
    { ...request, fields: fieldsOf(request) },
    {
      incarnation: { ...incarnation, cluster: CLUSTER, applied },
      applied,
      wanted: settingsOf(request),
      instance: INSTANCE,
      drift: [],
      ...current,
    },
  );
}

function settingsOf(request) {
  const { node, controlplane } = request.cluster.securityGroups;
  const additional = (request.spec.additionalSecurityGroups ?? []).map(({ id }) => id);
  return settingsFor(request, [node, ...(request.role === 'node' ? [] : [controlplane]), ...additional]);
}

test.each([
  [{}, 'none'],
  [{ kubernetesVersion: '1.31.0', spec: { tenancy: 'default', additionalTags: {}, nonRootVolumes: [] } }, 'none'],
  [{ bootstrap: { text: 'other' }, fallbacks: [{ instanceType: 'm5.xlarge' }], timeouts: { ready: '1m' } }, 'none'],
  [
    {
      cluster: {
        securityGroups: { node: 'sg-node', controlplane: 'sg-new' },
        controlPlaneTargetGroups: [{ arn: 'x' }],
      },
    },
    'none',
  ],
  [{ failureDomain: 'us-east-1a' }, 'none'],
  [{ spec: { additionalTags: { team: 'a' } } }, 'update spec.additionalTags.team'],
  [{ cluster: { additionalTags: { team: 'a' } } }, 'update cluster.additionalTags.team'],
  [{ cluster: { securityGroups: { node: 'sg-new' } } }, 'update cluster.securityGroups.node'],
  [{ spec: { additionalSecurityGroups: [{ id: 'sg-2' }] } }, 'update spec.additionalSecurityGroups'],
  [{ spec: { instanceMetadataOptions: { httpTokens: 'optional' } } }, 'update spec.instanceMetadataOptions.httpTokens'],
  [
    { spec: { instanceType: 'm5.xlarge', additionalTags: { a: 'b' } } },
    'replace spec.additionalTags.a spec.instanceType',
  ],
  [{ spec: { rootVolume: { size: 20 } } }, 'replace spec.rootVolume.size'],
  [{ spec: { publicIP: true, elasticIpPool: {} } }, 'replace spec.elasticIpPool spec.publicIP'],
  [{ kubernetesVersion: 'v1.32.0' }, 'replace kubernetesVersion'],
  [{ role: 'control-plane' }, 'replace cluster.securityGroups.controlplane role'],
  [{ failureDomain: 'us-east-1b' }, 'replace failureDomain'],
])('a machine asked for %j plans as %s', (changes, row) => {
  expect(rowOf(plan(changes))).toBe(row);
});

test('a machine that is gone or half replaced is replaced, and drift is an update that is not told twice', () => {
  expect([{ isGone: true }, { hasSuccessor: true }].map((current) => rowOf(plan({}, current)))).toEqual([
    'replace instance',
    'replace instance',
  ]);
  const drift = [{ path: 'tags.team' }, { path: 'tags.Name' }];
  expect(rowOf(plan({ spec: { additionalTags: { team: 'a' } } }, { drift }))).toBe(
    'update spec.additionalTags.team tags.Name',
  );
});

test("a change's id follows what it does, and to which incarnation", () => {
  const larger = { spec: { instanceType: 'm5.xlarge' } };
  const other = { incarnation: { id: 'two', stage: 'established', resources: [] } };
  const ids = [plan(larger), plan(larger), plan(larger, other), plan({ spec: { instanceType: 'c5.large' } })].map(
    ({ id }) => id,
  );
  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 0, 2, 3]);
});

test.each([
  [3, {}, {}, 'none'],
  [5, {}, {}, 'scale replicas'],
  [3, {}, { members: 2 }, 'scale members'],
  [3, { spec: { additionalTags: { a: 'b' } } }, {}, 'update spec.additionalTags.a'],
  [5, { spec: { instanceType: 'm5.xlarge' } }, { outdated: 3 }, 'replace replicas spec.instanceType'],
  [3, {}, { outdated: 1 }, 'replace outdatedMembers'],
  [3, {}, { replicas: undefined, isUnrecorded: true }, 'recover'],
])('a pool of 3 asked for %i and %j, with %j, plans as %s', (replicas, changes, current, row) => {
  const [earlier, wanted] = [BASE, changed(changes)].map((request) => ({ ...request, fields: fieldsOf(request) }));
  const requested = differencesOf(earlier, wanted);
  expect(
    rowOf(planPool('p', replicas, { replicas: 3, requested, members: 3, outdated: 0, drift: [], ...current })),
  ).toBe(row);
});

test("0.2.0's revision of a pool is stored in tags, so it never changes, and ignores what an update can change", () => {
  const revisions = [
    {},
    { cluster: { additionalTags: { a: 'b' } }, spec: { additionalSecurityGroups: [{ id: 'sg-2' }] } },
  ];
  expect(revisions.map((changes) => oldRevisionOf(fieldsOf(changed(changes))))).toEqual(
    Array(2).fill('v1:5ed3bf91ab698ee0046a83e1baa238a7'),
  );
});

describe('the spec behind a digest', () => {
  const was = { ...BASE.spec, additionalTags: { team: 'a', Name: 'mine' }, additionalSecurityGroups: [{ id: 'sg-2' }] };
  const machine = { name: 'm', role: 'node', cluster: CLUSTER, digest: specDigest('node', was) };
  const shown = (tags) => ({
    ...INSTANCE,
    securityGroupIds: ['sg-node', 'sg-2'],
    tags: { ...descriptiveTags(CLUSTER, { ...BASE, spec: was }), ...tags },
  });

  test.each([{}, { theirs: 'x', 'aws:auto': 'y' }])(
    'is recovered from what EC2 shows, with the foreign tags %j',
    (tags) => {
      expect(recoverSpec(machine, { ...BASE.spec, additionalTags: { other: 'b' } }, shown(tags))).toEqual(was);
    },
  );

  test('is not guessed when something else differs', () => {
    expect(recoverSpec(machine, { ...was, instanceType: 'm5.xlarge' }, shown({}))).toBeUndefined();
  });
});

describe('within a size', () => {
  const bytesOf = (value) => Buffer.byteLength(JSON.stringify(value));
  const many = (item) => Array.from({ length: 5000 }, (_, index) => ({ name: `n${index}`, ...item }));

  test('a plan keeps every row', () => {
    const fitted = fitChanges(many({ action: 'update', fields: [{ path: 'p', to: '€'.repeat(300) }] }), 1e6);
    expect([fitted.length, fitted[0].fields.length, fitted.at(-1).fields.length]).toEqual([5000, 1, 0]);
    expect(bytesOf(fitted)).toBeLessThan(1e6);
  });

  test('a listing loses its detail before any machine, and says so', () => {
    const addresses = [
      { type: 'InternalDNS', address: 'x'.repeat(300) },
      { type: 'InternalIP', address: '10.0.0.1' },
    ];
    expect(fitMachines(many({ addresses }), 1e6)).toMatchObject({
      machines: many({ addresses: addresses.slice(1) }),
      warnings: [expect.stringContaining('5000 of 5000')],
    });
  });

  test('a failure keeps what was left behind before what went', () => {
    const resources = [
      ...many({ kind: 'secret', id: 'x'.repeat(200), outcome: 'deleted' }),
      { kind: 'instance', id: 'i-1', outcome: 'left-behind' },
    ];
    const details = { problems: many({ path: 'p'.repeat(1e4), message: 'm' }), cleanup: { resources, warnings: [] } };
    const fitted = fitFailure({ type: 'CleanupIncomplete', message: 'm'.repeat(1e6), details }, 1e5);
    expect(bytesOf(fitted)).toBeLessThan(1.1e5);
    expect(fitted.details.cleanup.resources.at(-1)).toEqual(resources.at(-1));
  });
});
