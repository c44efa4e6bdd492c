import { DescribeInstanceAttributeCommand } from '@aws-sdk/client-ec2';
import { hasEnded } from '../../contract/core/ec2.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Machine } from '../../contract/schemas/results.js';
import { disownedMessage, type InstanceView, isDisowned, isEnding } from '../../model/instance.js';
import type { InstanceResource, Registration } from '../../model/resources.js';
import { startOf } from '../../model/tags.js';
import { otherManagerOf } from '../../planning/manager.js';
import type { Protection } from '../../planning/removal-preflight.js';
import { AwsError, isAws } from '../aws/errors.js';
import { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { CannotRemove } from '../runtime/remover.js';
import { keepTrying, NotYet } from '../runtime/waiting.js';
import { describeInstance } from './instances.js';

const ATTRIBUTES = [
  ['termination', 'disableApiTermination', 'DisableApiTermination'],
  ['stop', 'disableApiStop', 'DisableApiStop'],
] as const;

/** What would make EC2 refuse to terminate the instance. `force` lifts the first kind. It fails if that cannot be read. */
export async function protectionOf(
  aws: Aws,
  { instanceId: InstanceId, state }: Pick<Machine, 'instanceId' | 'state'>,
  force = false,
): Promise<Protection | undefined> {
  if (hasEnded(state)) return undefined;
  for (const [protection, Attribute, field] of ATTRIBUTES.slice(force ? 1 : 0)) {
    const command = new DescribeInstanceAttributeCommand({ InstanceId, Attribute });
    const reply = await aws.clients.ec2.send(command).catch(async (error: unknown) => {
      // A policy that goes by tags also denies the call for an instance that EC2 does not show yet.
      const isUnseen =
        isAws(error, 'not-found') || (isAws(error, 'denied') && !(await describeInstance(aws, InstanceId)));
      throw isUnseen ? new NotYet(`EC2 does not show whether instance ${InstanceId} is protected`) : error;
    });
    if (reply[field]?.Value) return protection;
  }
  return undefined;
}

/** After this long without an answer, a rollback goes ahead. */
const ROLLBACK_READ_MS = 3000;

/**
 * Looks at an instance before it is terminated or deregistered, and returns it unless EC2 has forgotten it. Fails if it no
 * longer carries the cluster's tag, if another namespace manages it, or if EC2 has not answered by the deadline.
 */
export async function checkStillOurs(
  engine: Engine,
  cluster: Cluster,
  resource: InstanceResource | Registration,
  { deadline, isOwnLaunch }: { deadline: number; isOwnLaunch?: boolean },
): Promise<InstanceView | undefined> {
  const own = resource.kind === 'instance' ? resource : undefined;
  const id = resource.kind === 'instance' ? resource.id : resource.instanceId;
  const isNew = (since = 0): boolean => Date.now() - since < engine.settings.lagWindowMs;

  async function read(): Promise<InstanceView | undefined> {
    const describe = async (): Promise<InstanceView | undefined> =>
      describeInstance(await engine.aws.open(cluster), id);
    if (!isOwnLaunch) return describe();
    // The launch call itself tagged the instance and no caller has been given it, so the worse outcome is a leak.
    return keepTrying(engine, { deadline: Date.now() + ROLLBACK_READ_MS }, describe).catch((error: unknown) => {
      if (!(error instanceof AwsError)) throw error;
      return undefined;
    });
  }

  return keepTrying(engine, { deadline }, async () => {
    const instance = await read();
    if (!instance && !isOwnLaunch && isNew(own?.launchedAt))
      throw new NotYet(`EC2 does not show the new instance ${id} yet`);
    const other = instance && !isEnding(instance) && otherManagerOf(engine.manager, [instance]);
    if (other)
      throw new CannotRemove(`instance ${id} is managed by the Temporal namespace ${other}, so it is left alone`);
    if (!instance || !isDisowned(instance, cluster.name)) return instance;

    // Reads may lag the tags of an adoption, and show a new instance with none.
    const adoptedAt = own && own.launchedAt < startOf(own.incarnation) ? startOf(own.incarnation) : undefined;
    const mayLag = isNew(adoptedAt) || (isNew(own?.launchedAt) && Object.keys(instance.tags).length === 0);
    throw new (mayLag ? NotYet : CannotRemove)(disownedMessage(id, cluster.name));
  });
}
