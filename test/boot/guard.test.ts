import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const POWER_ON = fileURLToPath(new URL('./power-on.sh', import.meta.url));

test('a guest does not start where there is any link besides loopback', () => {
  // The extra link leads only to its own twin, in a namespace made for this test.
  const addLink = 'ip link set lo up && ip link add one type veth peer name two && ip link set one up';
  const { status, stderr } = spawnSync('unshare', ['--net', 'sh', '-c', `${addLink} && sh "$0"`, POWER_ON], {
    encoding: 'utf8',
  });
  expect(stderr).toContain('Refusing to run');
  expect(status).toBe(97);
});
