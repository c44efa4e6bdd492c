import { expect, test } from 'vitest';
import { addonWarnings, checkRequestSize } from '../../client/manifests/data-checks.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { CSI_OFF_THE_HOST, NO_NETWORK_PLUGIN, warningsOfAddons } from '../../contract/addons.js';
import { BOOTSTRAP, load, object, problemsOf, yaml } from '../fixtures/manifests.js';
import { capiCluster, containing, desired, ENDPOINT, withKubeadm } from '../fixtures/whole-cluster.js';

const thing = (kind: string, name = kind) => ({ apiVersion: 'v1', kind, metadata: { name } });
const configMap = (data: object) => object('ConfigMap', 'things', { data });

function withSet(spec: object = {}, changes: Record<string, object | undefined> = {}) {
  const usual = { clusterSelector: { matchLabels: { cni: 'a' } }, resources: [{ kind: 'ConfigMap', name: 'things' }] };
  return withKubeadm({
    capi: capiCluster({}, { cni: 'a', on: 'true', blank: '' }),
    set: object('ClusterResourceSet', 'set', { spec: { ...usual, ...spec } }),
    things: configMap({ a: yaml(thing('Pod')) }),
    ...changes,
  });
}

const withValue = (value: string) => withSet({}, { things: configMap({ a: value }) });
const addonsOf = async (files: string) =>
  JSON.parse((await load(files)).desiredRequest().cluster.kubernetes.addons ?? '[]');
const where = (key: string, operator: string, ...values: string[]) => ({
  matchExpressions: [{ key, operator, values }],
});

test.each([
  [{ matchLabels: { cni: 'a', on: true, blank: '' } }, true],
  [{ matchLabels: { cni: 'a', other: '' } }, false],
  [{ matchLabels: { cni: 'b' } }, false],
  [{ ...where('cni', 'In', 'b', 'a'), matchLabels: null }, true],
  [where('other', 'In', 'a'), false],
  [where('other', 'NotIn', 'a'), true],
  [where('cni', 'NotIn', 'a'), false],
  [where('blank', 'Exists'), true],
  [where('other', 'Exists'), false],
  [where('other', 'DoesNotExist'), true],
  [{ ...where('cni', 'DoesNotExist'), matchLabels: { cni: 'a' } }, false],
])('the selector %j selects the Cluster: %s', async (clusterSelector, isSelected) => {
  const files = withSet({ clusterSelector });
  expect(await addonsOf(files)).toEqual(isSelected ? [{ name: 'set', objects: [thing('Pod')] }] : []);
  const warnings = isSelected
    ? []
    : containing('ConfigMap things', "does not match the Cluster's labels, so set is not");
  expect((await load(files)).warnings).toEqual(warnings);
});

test('objects come by resource, then by key, and within a value by what depends on what', async () => {
  const list = { kind: 'List', items: [thing('Pod', 'listed'), { kind: 'PodList', items: [thing('Pod', 'nested')] }] };
  const kinds = ['Service', 'ServiceAccount', 'Pod', 'Secret', 'CustomResourceDefinition', 'Namespace'];
  const resources = [
    { kind: 'Secret', name: 'hidden' },
    { kind: 'ConfigMap', name: 'things' },
  ];
  const [addon] = await addonsOf(
    withSet(
      { resources, strategy: 'Reconcile' },
      {
        things: configMap({
          b: `---\n# Nothing\n---\n${yaml(...kinds.map((kind) => thing(kind)))}`,
          a: yaml(list),
          c: '',
        }),
        hidden: object('Secret', 'hidden', { data: { z: btoa(JSON.stringify([thing('Pod', 'json')])) } }),
      },
    ),
  );
  expect([addon.strategy, ...addon.objects.map(({ metadata }) => metadata.name)].join(' ')).toBe(
    'Reconcile json listed nested Namespace CustomResourceDefinition Secret ServiceAccount Service Pod',
  );
});

test.each([
  ['[yes, No, on, OFF, y, "yes", yEs]', [true, false, true, false, true, 'yes', 'yEs']],
  ['[0644, 0o644, 0x10, 1_000, 089, "0644", 1.5, 1e3]', [420, 420, 16, 1000, 89, '0644', 1.5, 1000]],
  ['[2027-01-02, 1:30, ., e1, ~, ""]', ['2027-01-02', '1:30', '.', 'e1', null, '']],
  ['{ a: 1, a: 2 }', { a: 2 }],
  ['[&b { a: 1 }, { <<: *b, c: 2 }]', [{ a: 1 }, { a: 1, c: 2 }]],
  ['{ conditions: [a], managedFields: [b] }', { conditions: ['a'], managedFields: ['b'] }],
  ['echo ${HOME}', 'echo ${HOME}'],
])('%s is read as kubectl reads it', async (written, spec) => {
  const [{ objects }] = await addonsOf(withValue(`${yaml(thing('Pod'))}spec: ${written}\n`));
  expect(objects).toEqual([{ ...thing('Pod'), spec }]);
});

test.each([
  [withSet({ clusterSelector: {} }), 'spec.clusterSelector: cannot be empty'],
  [withSet({ clusterSelector: where('a', 'Is') }), 'operator: must be one of In, NotIn'],
  [withSet({ strategy: 'Always' }), 'spec.strategy: must be one of ApplyOnce, Reconcile'],
  [withSet({ resource: [] }), 'did you mean "resources"?'],
  [withSet({}, { things: undefined }), 'spec.resources[0].name: names ConfigMap things, which the files do not hold'],
  [withSet({}, { again: configMap({}) }), 'metadata.name: is already defined'],
  [withSet({}, { things: configMap({ a: thing('Pod') }) }), 'data.a: must be a string'],
  [withValue('a: 1\nb: "hunter2\n'), 'data.a: its line 3: is not valid YAML or JSON'],
  [
    withValue(`${yaml(thing('Pod'))}---\napiVersion: v1\nkind: Pod\nmetadata: {}`),
    'its line 6: metadata.name: is required',
  ],
  [withValue('hunter2'), 'data.a: its line 1: must be an object'],
  [withValue('['.repeat(100)), 'data.a: is nested more than 64 deep'],
  [withSet({}, { n: { cluster: { kubernetes: { addons: '[]' } } } }), 'differs from in.yaml:'],
])('a mistake is refused with its place, and stops no delete: %#', async (files, message) => {
  const problems = await problemsOf(load(files), desired);
  expect(problems).toEqual(containing(message));
  expect(problems[0]).toMatch(/^in.yaml:\d+: (?!.*hunter2)/);
  expect((await load(files)).deleteRequests()[0].cluster.kubernetes).toEqual({ endpoint: ENDPOINT });
});

test('with no kubeadm data, a set is named as ignored', async () => {
  const manifests = await load(withSet(), { bootstrap: BOOTSTRAP });
  expect(manifests.desiredRequest().cluster).not.toHaveProperty('kubernetes');
  expect(manifests.warnings[0]).toContain('no use for them: ClusterResourceSet set, ConfigMap things');
});

test.each([
  [withKubeadm(), [NO_NETWORK_PLUGIN]],
  [withSet(), [NO_NETWORK_PLUGIN]],
  [withValue(yaml({ ...thing('Pod'), spec: { hostPath: '/etc/cni/net.d' } })), []],
  [withKubeadm({ cp: undefined, big: undefined }), []],
])('only validate warns of masters with no network plugin: %#', async (files, warnings) => {
  const manifests = (await load(files)) as LoadedManifests;
  expect([addonWarnings(manifests), manifests.warnings]).toEqual([warnings, []]);
});

test.each([
  [{}, {}, true],
  [{ hostNetwork: true }, {}, false],
  [{}, { httpPutResponseHopLimit: 2 }, false],
  [{}, { httpTokens: 'optional' }, false],
  [{ containers: [{ image: 'other:v1' }] }, {}, false],
])('a CSI controller with %j, on masters with %j, is warned of: %s', (pod, instanceMetadataOptions, isWarned) => {
  const containers = [{ image: 'registry.k8s.io/provider-aws/aws-ebs-csi-driver:v1.25.0' }];
  const objects = [{ ...thing('Deployment'), spec: { template: { spec: { containers, ...pod } } } }];
  const warnings = warningsOfAddons([{ name: 'csi', objects }], [{ instanceMetadataOptions }]);
  expect(warnings.includes(CSI_OFF_THE_HOST)).toBe(isWarned);
});

test('a plugin with 2 MB of definitions loads, and fits in a request', { timeout: 60_000 }, async () => {
  const property = (index: number) => [
    `field${index}`,
    { description: `Field ${index} does this. `.repeat(7), type: 'string' },
  ];
  const properties = Object.fromEntries(Array.from({ length: 400 }, (_, index) => property(index)));
  const value = yaml(
    ...Array.from({ length: 25 }, (_, index) => ({ ...thing('CustomResourceDefinition', `d${index}`), properties })),
  );
  expect(value.length).toBeGreaterThan(2_000_000);
  const manifests = (await load(withValue(value))) as LoadedManifests;
  expect(JSON.parse(manifests.desiredRequest().cluster.kubernetes.addons)[0].objects).toHaveLength(25);
  await checkRequestSize(manifests);
});
