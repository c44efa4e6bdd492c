import { readdirSync, readFileSync } from 'node:fs';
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

const lowest = engines.node.match(/[\d.]+/g).map((version: string) => `${version.replace(/(\.0)+$/, '')}+`);
const PROMISE = `Node ${lowest.slice(0, -1).join(', ')} or ${lowest.at(-1)}`;

function promisesIn(path: string) {
  const text = read(path).replace(/\s+/g, ' ');
  return text.match(/Node \d+\.[\d.]+( or later|\+((,| or) [\d.]+\+)*)/g) ?? [];
}

test('the README promises the Node of `engines`', () => {
  expect(promisesIn('README.md')).toEqual([PROMISE]);
});

test('no page or script promises another Node', () => {
  const pages = readdirSync(new URL('../../docs', import.meta.url)).filter((name) => name.endsWith('.md'));
  const paths = ['.ci/run', ...pages.map((name) => `docs/${name}`)];
  expect(paths.filter((path) => promisesIn(path).some((one) => one !== PROMISE))).toEqual([]);
});

// npm also ignores npm-shrinkwrap.json in a tarball or a git URL, so only `dependencies` can hold these versions.
test('every package of the AWS SDK is pinned, as its later releases drop Node 20', () => {
  const sdk = locked.filter(([path]) => /@(aws|aws-sdk|smithy)\//.test(path));
  const versions = sdk.map(([path, { version }]) => [path.replace('node_modules/', ''), version]);
  expect(dependencies).toMatchObject(Object.fromEntries(versions));
});
