import { DescribeInstanceAttributeCommand } from '@aws-sdk/client-ec2';
import type { Machine } from '../../contract/schemas/results.js';
import { hasEnded } from '../../contract/states.js';
import type { Protection } from '../../planning/verdict.js';
import { ignoring } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';

const ATTRIBUTES = [
  ['termination', 'disableApiTermination', 'DisableApiTermination'],
  ['stop', 'disableApiStop', 'DisableApiStop'],
] as const;

/** What would make EC2 refuse to terminate the instance, as far as the worker may see. `force` lifts the first kind. */
export async function protectionOf(
  aws: Aws,
  { instanceId: InstanceId, state }: Machine,
  force = false,
): Promise<Protection | undefined> {
  if (hasEnded(state)) return undefined;
  for (const [protection, Attribute, field] of ATTRIBUTES.slice(force ? 1 : 0)) {
    const command = new DescribeInstanceAttributeCommand({ InstanceId, Attribute });
    const reply = await aws.clients.ec2.send(command).catch(ignoring('denied', 'not-found'));
    if (reply?.[field]?.Value) return protection;
  }
  return undefined;
}
