import { someOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { failure } from '../../model/failure.js';
import { fieldsOf } from '../../planning/fields.js';
import { disputeMessage } from '../../planning/ownership.js';
import { type Intent, preflightRefusals } from '../../planning/preflight.js';
import { clusterStatusIn } from '../admission/joins.js';
import type { Survey } from '../surveys/survey.js';

/** Why a request must not begin: the changes that would cost the cluster its control plane, or cut its machines off. */
export function preflight({ cluster, machines = [], rollout }: Desired, survey: Survey, changes: Intent[]): string[] {
  const roles = new Map(machines.map(({ name, role }) => [name, role]));
  const intents = changes.map((change): Intent => {
    const role = change.kind === 'pool' ? 'node' : roles.get(change.name);
    return { ...change, role: change.action === 'delete' ? undefined : role };
  });
  const hooks = rollout?.hooks ?? survey.ledger.hooks;
  // kubeadm data is refused unless there are keys for it, and with those the worker serves the adapter.
  const holdsKeys = survey.ledger.keys !== undefined || machines.some((machine) => 'kubeadm' in machine);
  const disputes = survey.machines
    .filter(({ name, disputed }) => disputed.length > 0 && changes.some((change) => change.name === name))
    .map(({ name, disputed }) => disputeMessage(name, disputed));
  return [
    ...disputes,
    ...preflightRefusals({
      cluster,
      intents,
      isEtcdLookedAfter: hooks === undefined ? holdsKeys : hooks === false || hooks.beforeDelete !== undefined,
      kubernetes: survey.ledger.cluster?.kubernetes,
      masters: clusterStatusIn(survey).masters,
      deletedOnPurpose: survey.ledger.deleted,
      formerFields: formerFieldsOf(survey, intents),
    }),
  ];
}

function formerFieldsOf({ ledger, machines, pools }: Survey, intents: Intent[]): string[] {
  const named = new Set(intents.filter(({ role }) => role).map(({ name }) => name));
  const fieldsIn = (described?: Cluster): object =>
    described ? fieldsOf({ cluster: described, role: 'control-plane', spec: {} }) : {};
  // A create of one node may have stored a cluster without the masters' fields, so the machines' own fields count too.
  const former = [
    // The record of a deleted cluster still describes it, and must not count.
    Object.keys(ledger.machines).length + ledger.pools.length > 0 ? fieldsIn(ledger.cluster) : {},
    ...machines
      .filter(({ name }) => named.has(name) || ledger.machines[name] === 'control-plane')
      .map(({ current }) => current?.applied?.fields ?? fieldsIn(current?.cluster)),
    ...pools.filter(({ name }) => named.has(name)).map(({ record }) => record.ledger.settings?.applied.fields ?? {}),
  ];
  return former.flatMap((fields) => Object.keys(fields));
}

export function refuseAny(refusals: string[]): void {
  if (refusals.length > 0) throw failure('Conflict', someOf(refusals, 3, ' '));
}
