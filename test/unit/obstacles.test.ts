import { expect, test } from 'vitest';
import { misfitOf } from '../../activities/images/fit.js';
import { laggingRefusals } from '../../planning/skew.js';

const version = (minor?: number) => (minor ? `v1.${minor}.0` : undefined);

test.each([
  ['masters go three ahead', [32, 33], [30], false],
  ['masters go four ahead', [33, 34], [30], true],
  ['the pool is raised only after the masters', [33, 34], [30, 31], true],
  ['a new pool is four behind', [34], [undefined, 30], true],
  ['a master is replaced in a cluster that is too far apart already', [34, 34], [30], false],
  ['a pool that is too far behind catches up a little', [34], [29, 30], false],
  ['a pool has no version', [33, 34], [], false],
])('%s', (_, ofMasters, ofPool, isRefused) => {
  const versioned = (role, [from, to]) => ({ subject: role, role, from: version(from), to: version(to) });
  expect(laggingRefusals([versioned('control-plane', ofMasters), versioned('node', ofPool)])).toHaveLength(+isRefused);
});

test.each([
  [{ BootMode: 'uefi' }, { SupportedBootModes: ['legacy-bios'] }, expect.stringContaining('uefi')],
  [{ BootMode: 'uefi-preferred' }, { SupportedBootModes: ['legacy-bios'] }, undefined],
  [{ EnaSupport: false }, { NetworkInfo: { EnaSupport: 'required' } }, expect.stringContaining('ENA')],
  [{ Architecture: 'x86_64' }, {}, undefined],
])('the image %j on the type %j', (image, type, misfit) => {
  expect(misfitOf(image, type)).toEqual(misfit);
});
