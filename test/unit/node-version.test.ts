import { readFileSync } from 'node:fs';
import { subset } from 'semver';
import { expect, test } from 'vitest';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const { engines, dependencies } = JSON.parse(read('package.json'));
const locked = Object.entries<{ version: string; engines?: { node?: string } }>(
  JSON.parse(read('package-lock.json')).packages,
);

test('every locked package allows every Node that `engines` promises', () => {
  expect(locked.filter(([, one]) => !subset(engines.node, one.engines?.node ?? '*'))).toEqual([]);
});

test.each(['README.md', 'docs/development.md', '.ci/run'])('%s promises the Node of `engines`', (path) => {
  const lowest = engines.node.match(/[\d.]+/g).map((version: string) => `${version.replace(/(\.0)+$/, '')}+`);
  const text = read(path).replace(/\s+/g, ' ');
  expect(text.match(/Node [\d.]+( or later|\+((,| or) [\d.]+\+)*)/g)).toEqual([
    `Node ${lowest.slice(0, -1).join(', ')} or ${lowest.at(-1)}`,
  ]);
});

test("every package of the AWS SDK is pinned, since an install of ours does not read our lock file", () => {
  const sdk = locked.filter(([path]) => /@(aws|aws-sdk|smithy)\//.test(path));
  const versions = sdk.map(([path, { version }]) => [path.replace('node_modules/', ''), version]);
  expect(dependencies).toMatchObject(Object.fromEntries(versions));
});
