import { expect, test } from 'vitest';
import { managerWarnings } from '../../activities/ec2/adoption.js';

// Only AWS can write these tags, so no test on the emulator has them.
test.each([
  [{ 'aws:autoscaling:groupName': 'batch', 'aws:ec2:fleet-id': 'fleet-1' }, 'Auto Scaling group batch'],
  [{ 'aws:ec2spot:fleet-request-id': 'sfr-1' }, 'Spot Fleet sfr-1'],
  [{ 'aws:ec2:fleet-id': 'fleet-1' }, 'EC2 Fleet fleet-1'],
])('an instance with the tags %j is said to belong to %s', (tags, manager) => {
  expect(managerWarnings({ id: 'i-1', tags })).toEqual([expect.stringContaining(manager)]);
});
