import type { FieldChange } from '../contract/schemas/results.js';
import type { Tags } from '../contract/core/ec2.js';
import type { Fields, InstanceSettings } from '../model/fields.js';
import type { InstanceView } from '../model/instance.js';
import type { Incarnation } from '../model/ledger.js';
import { DATA_KINDS, locationOf, ofKind } from '../model/resources.js';
import { ADOPTED, clientToken, factTags, ownerTags, readFacts } from '../model/tags.js';
import { isLaunchOf } from './ownership.js';

/**
 * How an instance differs from the wanted settings. Tags and groups that others added are no drift. Those in `own`, which
 * the engine set earlier, are drift once they are no longer wanted.
 */
export function driftOf(wanted: InstanceSettings, instance: InstanceView, own = wanted): FieldChange[] {
  const { tags, securityGroupIds, metadataOptions } = wanted;
  const { securityGroupIds: groups } = instance;
  const shownOptions: Fields = instance.metadataOptions;

  const kept = groups.filter((id) => securityGroupIds.includes(id) || !own.securityGroupIds.includes(id));
  const wantedGroups = [...new Set([...kept, ...securityGroupIds])];
  return [
    ...Object.keys({ ...own.tags, ...tags }).map((key) => ({
      path: `tags.${key}`,
      from: instance.tags[key],
      to: tags[key],
    })),
    ...(wantedGroups.join() === groups.join() ? [] : [{ path: 'securityGroups', from: groups, to: wantedGroups }]),
    ...Object.entries(metadataOptions).map(([key, to]) => ({
      path: `metadataOptions.${key}`,
      from: shownOptions[key] ?? to,
      to,
    })),
  ].filter(({ from, to }) => from !== to);
}

/** The engine's own tags, for an instance that has lost those that name its machine. */
export function lostTags(name: string, incarnation: Incarnation, instance: InstanceView): Tags {
  const { facts, tags } = instance;
  const { id, cluster, role, digest, ttlMs, resources, adoption } = incarnation;
  if (facts?.cluster === cluster.name && facts.machine === name && facts.incarnation === id) return {};
  const [data] = ofKind(resources, ...DATA_KINDS);
  const { launchDigest, kubernetesVersion, instanceType, manager } =
    readFacts({ ...tags, ...ownerTags(cluster.name, name, id) }) ?? {};
  return factTags({
    ...{ launchDigest, kubernetesVersion, instanceType, manager },
    cluster: cluster.name,
    machine: name,
    incarnation: id,
    role,
    digest,
    ttlMs,
    token: ofKind(resources, 'host')[0]?.token ?? clientToken(id, adoption ? ADOPTED : 0),
    instanceId: isLaunchOf(instance, id) ? undefined : instance.id,
    data: data && locationOf(data),
    extras: ofKind(resources, 'address', 'host').map(({ kind }) => kind),
  });
}

const ABOUT_GROUPS = /^(cluster|spec)\.(securityGroup|additionalSecurityGroups)/;

/** Narrows the wanted settings for an adopted instance to those that the engine has set, or that the request now changes. */
export function forAdopted(wanted: InstanceSettings, own: InstanceSettings, changes: FieldChange[]): InstanceSettings {
  const pick = <T extends object>(values: T, set: object, field: string): T =>
    Object.fromEntries(
      Object.entries(values).filter(
        ([key]) => Object.hasOwn(set, key) || changes.some(({ path }) => path.endsWith(`.${field}.${key}`)),
      ),
    ) as T;
  const hasGroups = own.securityGroupIds.length > 0 || changes.some(({ path }) => ABOUT_GROUPS.test(path));
  return {
    tags: pick(wanted.tags, own.tags, 'additionalTags'),
    securityGroupIds: hasGroups ? wanted.securityGroupIds : [],
    metadataOptions: pick(wanted.metadataOptions, own.metadataOptions, 'instanceMetadataOptions'),
  };
}

/** Drift that the request's own changes do not account for. */
export function unexplained(drift: FieldChange[], changes: FieldChange[]): FieldChange[] {
  const asDrift = (path: string): string =>
    ABOUT_GROUPS.test(path)
      ? 'securityGroups'
      : path
          .replace(/^\w+\.additionalTags/, 'tags')
          .replace('spec.instanceMetadataOptions', 'metadataOptions')
          .replace(/^cluster\.controlPlane.*/, 'balancers');
  const explained = new Set(changes.map(({ path }) => asDrift(path)));
  return drift.filter(({ path }) => !explained.has(path.replace(/^balancers\..*/, 'balancers')));
}

/** Drops the changes that leave the instance's tags and groups as they are, such as a tag that moves to the cluster. */
export function withEffect(changes: FieldChange[], before: InstanceSettings, after: InstanceSettings): FieldChange[] {
  const [had, gets] = [before, after].map(({ securityGroupIds }) => securityGroupIds.toSorted().join());
  return changes.filter(({ path }) => {
    const [, key] = /^\w+\.additionalTags\.(.*)/s.exec(path) ?? [];
    if (key !== undefined) return before.tags[key] !== after.tags[key];
    return !ABOUT_GROUPS.test(path) || had !== gets;
  });
}

/** Reports an instance type that was changed by hand to one that is not wanted. A fallback's type is no drift. */
export function typeDrift(wanted: Fields, instance: InstanceView, incarnation?: Incarnation): FieldChange[] {
  const { instanceType: from, facts, member } = instance;
  const [path, launchedAs] = [
    'spec.instanceType',
    (facts ?? member)?.instanceType ?? incarnation?.ready?.machine.instanceType,
  ];
  const to = wanted[path] ?? from;
  return from === (launchedAs ?? from) || from === to ? [] : [{ path, from, to }];
}
