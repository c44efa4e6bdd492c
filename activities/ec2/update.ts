import { isDeepStrictEqual } from 'node:util';
import {
  CreateTagsCommand,
  DeleteTagsCommand,
  ModifyInstanceMetadataOptionsCommand,
  ModifyNetworkInterfaceAttributeCommand,
} from '@aws-sdk/client-ec2';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { fieldChanges, type InstanceSettings, type SettingsChange, settingsFor } from '../../model/fields.js';
import type { InstanceView } from '../../model/instance.js';
import type { Described } from '../../planning/fields.js';
import { ignoring, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { blaming } from '../runtime/failures.js';
import { keepTrying, NotYet } from '../runtime/waiting.js';
import { tryEach } from '../stores/chunk-store.js';
import { securityGroupsFor } from './network.js';

/** EC2 takes this many resources in a call on tags. */
export const TAGGED_AT_ONCE = 1000;

const DEFAULT_GROUP = { additionalSecurityGroups: [{ filters: [{ name: 'group-name', values: ['default'] }] }] };

/** What the engine would set on an instance of this request. Fixed interfaces keep the groups that they have. */
export async function wantedSettings(
  aws: Aws,
  request: Described & { name: string },
  vpcId: string,
): Promise<InstanceSettings> {
  const { cluster, role, spec } = request;
  const hasOwnInterface = vpcId !== '' && !spec.networkInterfaces?.length;
  return settingsFor(request, hasOwnInterface ? await securityGroupsFor(aws, cluster, role, spec, vpcId) : []);
}

/**
 * Sets tags, groups and metadata options. Reads may lag an earlier update, so a call is sent if either the read or `before`
 * shows a difference. Each call is harmless twice.
 */
export async function applySettings(
  aws: Aws,
  cluster: Cluster,
  instances: InstanceView[],
  { before, after, engineTags = {} }: SettingsChange,
): Promise<void> {
  const { ec2 } = aws.clients;
  const tags = { ...after.tags, ...engineTags };
  const isRetagged = !isDeepStrictEqual(before.tags, after.tags) || Object.keys(engineTags).length > 0;
  const toTag = instances.filter(
    (instance) => isRetagged || Object.entries(tags).some(([key, value]) => instance.tags[key] !== value),
  );
  const dropped = Object.keys(before.tags).filter((key) => !Object.hasOwn(tags, key));
  // The instances come first: a policy that goes by tags may refuse a volume that someone else attached.
  for (const [kind, ids] of Object.entries(taggable(toTag))) {
    for (const Resources of inGroupsOf(TAGGED_AT_ONCE, ids)) {
      const excused = kind === 'instances' ? undefined : ignoring('denied');
      // With no list, EC2 would remove every tag.
      if (dropped.length > 0)
        await ec2.send(new DeleteTagsCommand({ Resources, Tags: dropped.map((Key) => ({ Key })) })).catch(excused);
      await ec2.send(new CreateTagsCommand({ Resources, Tags: toTagList(tags) })).catch(excused);
    }
  }

  await tryEach(instances, async (instance) => {
    await applyGroups(aws, cluster, instance, before.securityGroupIds, after.securityGroupIds);
    await applyMetadataOptions(aws, instance, before.metadataOptions, after.metadataOptions);
  });
}

async function applyGroups(
  aws: Aws,
  cluster: Cluster,
  instance: InstanceView,
  before: string[],
  after: string[],
): Promise<void> {
  const { securityGroupIds: shown, interfaces, vpcId } = instance;
  let Groups = [...new Set([...shown.filter((id) => !before.includes(id)), ...after])];
  if (isSameSet(Groups, shown) && isSameSet(before, after)) return;
  // An interface needs one group, and a launch with none would get the VPC's default.
  if (Groups.length === 0)
    Groups = await securityGroupsFor(aws, { ...cluster, securityGroups: {} }, 'node', DEFAULT_GROUP, vpcId);
  const command = new ModifyNetworkInterfaceAttributeCommand({ NetworkInterfaceId: interfaces[0]?.id, Groups });
  await aws.clients.ec2.send(command).catch((error: unknown) => {
    if (isAws(error, 'InvalidGroup.NotFound')) blaming('spec.additionalSecurityGroups')(error);
    throw error;
  });
}

type MetadataOptions = InstanceSettings['metadataOptions'];

async function applyMetadataOptions(
  aws: Aws,
  instance: InstanceView,
  before: MetadataOptions,
  after: MetadataOptions,
): Promise<void> {
  const changes = fieldChanges(instance.metadataOptions, after);
  const hasDrifted = changes.some(({ from, to }) => from !== undefined && to !== undefined);
  if (!hasDrifted && isDeepStrictEqual(before, after)) return;
  const command = new ModifyInstanceMetadataOptionsCommand({
    InstanceId: instance.id,
    HttpEndpoint: after.httpEndpoint,
    HttpTokens: after.httpTokens,
    HttpPutResponseHopLimit: after.httpPutResponseHopLimit,
    HttpProtocolIpv6: after.httpProtocolIpv6,
  });
  await aws.clients.ec2.send(command);
}

/** The ids of what a launch tags. A volume or interface that came later, as from a storage driver, is not the engine's. */
export function taggable(instances: InstanceView[]): Record<'instances' | 'parts', string[]> {
  return {
    instances: instances.map(({ id }) => id),
    parts: instances.flatMap(({ volumeIds, interfaces }) => [
      ...volumeIds,
      ...interfaces.slice(0, 1).flatMap(({ id, outlivesInstance }) => (outlivesInstance ? [] : id)),
    ]),
  };
}

function isSameSet(some: string[], others: string[]): boolean {
  return isDeepStrictEqual(new Set(some), new Set(others));
}

/** Repeats an update for as long as EC2 does not know a resource in it, which may be too new or have just ended. */
export async function whileReadsLag(engine: Engine, update: () => Promise<void>): Promise<void> {
  const step = (): Promise<void> =>
    update().catch((error: unknown) => {
      throw isAws(error, 'not-found') ? new NotYet(error.message) : error;
    });
  await keepTrying(engine, { deadline: Date.now() + 2 * engine.settings.lagWindowMs }, step).catch((error: unknown) => {
    throw error instanceof NotYet ? failure('Conflict', `${error.message}. Plan again.`) : error;
  });
}
