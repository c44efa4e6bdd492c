import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Guest } from './guest.js';
import { IMAGES } from './images.js';

test.for(IMAGES)("the fetcher's unit tests pass on the Python of $suite", async (image, { onTestFinished }) => {
  const guest = new Guest(image);
  onTestFinished(() => guest.destroy());
  guest.write('/root/fetcher.py', readFileSync(new URL('../../bootstrap/fetcher.py', import.meta.url)));
  guest.write('/root/fetcher_test.py', readFileSync(new URL('./fetcher_test.py', import.meta.url)));

  const { succeeded, output } = await guest.run('cd /root && python3 -m unittest fetcher_test');

  expect(succeeded, output).toBe(true);
  expect(output).toMatch(/Ran [1-9]\d* tests/);
});
