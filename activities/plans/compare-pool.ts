import { uniqueBy } from '../../contract/core/lists.js';
import { replicasFor } from '../../contract/core/pools.js';
import { type Fields, settingsFor } from '../../model/fields.js';
import { asNode, type PoolRequest, type PoolSettings } from '../../model/pool.js';
import type { CurrentPool } from '../../planning/changes.js';
import { driftOf, typeDrift, withEffect } from '../../planning/drift.js';
import { fieldsOf } from '../../planning/fields.js';
import { differencesOf, launchDigestOf } from '../../planning/launch-form.js';
import { isOutdated, type Member, type PoolState } from '../../planning/pool-state.js';
import { formerSubnetsOf, launchDigestIn, revisionFor } from '../../planning/revisions.js';
import { Aws } from '../aws/sessions.js';
import { launchOptions } from '../ec2/candidates.js';
import { shownOf } from '../ec2/disks.js';
import { resolveNetwork } from '../ec2/network.js';
import { imagesOf } from '../images/pools.js';

/** The settings that follow from a request and from the pool as it is. */
export type WantedPool = Pick<
  PoolSettings,
  'replicas' | 'revision' | 'equivalentRevisions' | 'options' | 'formerSubnets' | 'applied'
> &
  Required<Pick<PoolSettings, 'images'>>;

export interface ComparedPool extends CurrentPool {
  wanted: WantedPool;
  outdatedMembers: Member[];
}

/** A pool as it is, beside what a request would make of it. It needs no image. */
export async function comparePool(aws: Aws, request: PoolRequest, state?: PoolState): Promise<ComparedPool> {
  const [node, settings, members = []] = [asNode(request), state?.ledger.settings, state?.members];
  const { cluster, spec } = node;
  const fields = fieldsOf(node);
  const options = await launchOptions(aws, request);
  const network = await resolveNetwork(aws, cluster, 'node', { ...spec, subnet: { id: options[0]?.subnetId } });
  const applied = { fields, settings: settingsFor(node, network.securityGroupIds) };

  const earlier = settings?.applied ?? applied;
  // Members that a roll has yet to replace say nothing of the spec on record.
  const isRolled = members.every(({ revision }) =>
    [settings?.revision, ...(settings?.equivalentRevisions ?? [])].includes(revision),
  );
  const requested = differencesOf(
    { fields: earlier.fields, cluster: settings?.cluster ?? cluster },
    { fields, cluster },
    {
      account: aws.account,
      shown: isRolled ? await shownByAll(aws, members, fields, earlier.fields) : {},
      isSameLaunch: launchDigestIn(settings?.revision ?? '') === launchDigestOf(node),
    },
  );
  const revision = revisionFor(node, requested, settings, members);
  const known = revision.revision === settings?.revision ? settings.images : undefined;
  const wanted = {
    ...revision,
    options,
    applied,
    replicas: replicasFor(request, settings?.replicas ?? members.length),
    formerSubnets: formerSubnetsOf(state, cluster),
    images: {
      ...(known ??
        (await imagesOf(
          aws,
          fields,
          members.filter((member) => member.revision === revision.revision),
        ))),
    },
  };

  const outdatedMembers = members.filter((member) => isOutdated(wanted, member));
  const drift = members.flatMap(({ instance }) =>
    instance
      ? [...driftOf(applied.settings, instance, settings?.applied.settings), ...typeDrift(earlier.fields, instance)]
      : [],
  );
  return {
    wanted,
    outdatedMembers,
    replicas: settings?.replicas,
    members: members.length,
    outdated: outdatedMembers.length,
    requested: { ...requested, inPlace: withEffect(requested.inPlace, earlier.settings, applied.settings) },
    drift: uniqueBy(drift, ({ path }) => path),
  };
}

/** A field on which the members differ is shown as `null`, which is no value that a request can have. */
async function shownByAll(aws: Aws, members: Member[], wanted: Fields, earlier: Fields): Promise<Fields> {
  const [first = {}, ...others] = await Promise.all(
    members.flatMap(({ instance }) => (instance ? [shownOf(aws, instance, wanted, earlier)] : [])),
  );
  return Object.fromEntries(
    Object.entries(first).map(([path, value]) => [
      path,
      others.every((other) => (other[path] ?? value) === value) ? value : null,
    ]),
  );
}
