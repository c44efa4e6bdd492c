import { expect, test } from 'vitest';
import { waysOn } from '../../model/restore.js';

test('the way back starts only the first masters, and not those of an abandoned attempt', () => {
  const ways = waysOn({ former: ['i-old', 'i-abandoned'], original: ['i-old'], restored: ['i-new'] }, 'eu-west-1');
  expect(ways).toMatch(/terminate-instances [^`]*i-new` and `aws ec2 start-instances [^`]*ids i-old`/);
});

test('with no old master left, there is no way back', () => {
  expect(waysOn({ former: ['i-abandoned'], original: [], restored: [] }, 'eu-west-1')).not.toContain('go back');
});
