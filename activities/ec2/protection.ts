import { DescribeInstanceAttributeCommand } from '@aws-sdk/client-ec2';
import type { Machine } from '../../contract/schemas/results.js';
import { hasEnded } from '../../contract/core/ec2.js';
import { disownedMessage, isDisowned } from '../../model/instance.js';
import type { Removable } from '../../model/removal.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { startOf } from '../../model/tags.js';
import type { Protection } from '../../planning/verdict.js';
import { AwsError, ignoring } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { CannotRemove } from '../runtime/remover.js';
import { keepTrying, NotYet } from '../runtime/waiting.js';
import { describeInstance } from './instances.js';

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

export class Disowned extends CannotRemove {}

/** If EC2 cannot be read for this long, the termination goes ahead. The worker's IAM policy checks the same tag. */
const READ_TIMEOUT_MS = 3000;

/** Fails if the instance, or the one that a registration is of, no longer carries the cluster's tag. */
export async function refuseIfDisowned(engine: Engine, aws: Aws, cluster: string, resource: Removable): Promise<void> {
  const [own] = ofKind([resource], 'instance');
  const id = own?.id ?? ofKind([resource], ...REGISTRATION_KINDS)[0]?.instanceId;
  if (!id) return;

  const instance = await keepTrying(engine, { deadline: Date.now() + READ_TIMEOUT_MS }, () =>
    describeInstance(aws, id),
  ).catch((error: unknown) => {
    if (!(error instanceof AwsError)) throw error;
    return undefined;
  });
  if (!instance || !isDisowned(instance, cluster)) return;

  // Reads may lag the tags of an adoption, and show a new instance with none.
  const isNew = (since = 0): boolean => Date.now() - since < engine.settings.lagWindowMs;
  const adoptedAt = own && own.launchedAt < startOf(own.incarnation) ? startOf(own.incarnation) : undefined;
  if (isNew(adoptedAt) || (isNew(own?.launchedAt) && Object.keys(instance.tags).length === 0))
    throw new NotYet(disownedMessage(id, cluster));
  throw new Disowned(disownedMessage(id, cluster));
}
