import { DescribeAvailabilityZonesCommand } from '@aws-sdk/client-ec2';
import { isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';

/** An Elastic IP works only within its border group: a region's own zones share one, and a Local Zone has another. */
export function borderGroupOf(aws: Aws, zone: string): Promise<string> {
  return aws.lookups.get(['border group', zone], async () => {
    try {
      const command = new DescribeAvailabilityZonesCommand({ ZoneNames: [zone] });
      const { AvailabilityZones: [found] = [] } = await aws.clients.ec2.send(command);
      return found?.NetworkBorderGroup ?? aws.region;
    } catch (error) {
      // A region's own zones are its name and a letter, so a policy that lacks this call still serves them.
      if (isAws(error, 'denied') && zone.slice(0, -1) === aws.region) return aws.region;
      throw error;
    }
  });
}
