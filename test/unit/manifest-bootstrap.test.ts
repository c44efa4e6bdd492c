import { describe, expect, test } from 'vitest';
import type { Manifests } from '../../client/index.js';
import { CLUSTER, deployment, load, MACHINE, object, yaml } from '../fixtures/manifests.js';
import { containing, data, whole } from '../fixtures/whole-cluster.js';

const secret = (name: string) => object('Secret', name, { stringData: { value: data(`secret ${name}`).text } });

describe('bootstrap data', () => {
  const dataOf = (manifests: Manifests) => {
    const { machines = [], pools = [] } = manifests.desiredRequest();
    return [...machines, ...pools].map(({ bootstrap }) => String(bootstrap?.text).split('\n')[1]);
  };

  test('is for a machine, else for its owner, else for the rest', async () => {
    const options = { bootstrap: data('rest'), bootstrapFor: { cp: data('join'), 'cp-0': data('init') } };
    expect(dataOf(await load(whole(), options))).toEqual(['init', 'join', 'join', 'rest']);
  });

  test("comes from Secrets by the same names, and a machine's outranks an option for its owner", async () => {
    const md = deployment({}, { bootstrap: { dataSecretName: 'nodes' } });
    const files = whole({ md, a: secret('cp-0'), b: secret('cp'), c: secret('nodes') });
    expect(dataOf(await load(files))).toEqual(['secret cp-0', 'secret cp', 'secret cp', 'secret nodes']);
    const bootstrapFor = { cp: data('join'), nodes: data('given') };
    expect(dataOf(await load(files, { bootstrapFor }))).toEqual(['secret cp-0', 'join', 'join', 'given']);
  });

  test('that is missing is named exactly, with the option that gives it', async () => {
    const { missing } = (await load(whole(), { bootstrapFor: { 'cp-1': data('join') } })).validate();
    expect(missing.map(({ message, option }) => [message, option])).toEqual([
      ['cp-0, the first control-plane machine, has no bootstrap data', 'bootstrapFor'],
      [
        'there is no bootstrap data for cp-2, which joins the control plane. Give it for each, or for cp',
        'bootstrapFor',
      ],
      ['the pool md has no bootstrap data', 'bootstrapFor'],
    ]);
  });

  test('that would start three clusters is warned of', async () => {
    const warningsWith = async (bootstrapFor = {}) =>
      (await load(whole({ md: undefined, small: undefined }), { bootstrap: data('rest'), bootstrapFor })).warnings;
    expect(await warningsWith()).toEqual(containing('cp-0 has the same bootstrap data'));
    expect(await warningsWith({ 'cp-0': data('init') })).toEqual([]);
  });

  const BYTES = Buffer.from([0xff, 0xfe, 0x7b, 0x00, 0x0d, 0x0a, 0x80]);
  const rawSecret = object('Secret', 'node-0', { data: { value: BYTES.toString('base64'), format: btoa('raw') } });

  test.each([
    ['an option', [{ ...MACHINE, bootstrap: undefined }], { bootstrap: { format: 'raw' as const, text: BYTES } }],
    ['the request', [{ ...MACHINE, bootstrap: { format: 'raw' } }], { bootstrap: { text: BYTES } }],
    ['a Secret', [{ ...MACHINE, bootstrap: undefined }, rawSecret], {}],
  ])('keeps every byte when %s says that it is raw', async (_, documents, options) => {
    const { machines } = (await load(yaml({ cluster: CLUSTER }, ...documents), options)).createRequest();
    expect(machines[0]?.bootstrap).toEqual({ format: 'raw', text: BYTES });
  });

  test('may be yet to come where only its format is written', async () => {
    const manifests = await load(yaml({ cluster: CLUSTER, ...MACHINE, bootstrap: { format: 'raw' } }));
    expect(manifests.validate().missing).toMatchObject([{ path: 'bootstrap', option: 'bootstrap' }]);
    expect(manifests.planRequest().machines).toHaveLength(1);
  });
});
