import { hasEnded } from '../../contract/core/ec2.js';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf, namesOf } from '../../contract/core/lists.js';
import type { HookMachine } from '../../contract/schemas/results.js';
import type { Disruption } from '../../model/disruptions.js';
import { isEnding } from '../../model/instance.js';
import { instancesOnRecord } from '../../model/record.js';
import { describeInstance } from '../ec2/instances.js';
import type { ClusterSession } from '../engine.js';
import { hooksIn } from '../guard/hooks.js';
import { writeDisruptions } from '../records/disruptions.js';
import { machinesIn } from '../surveys/listing.js';
import { type Scope, surveyCluster } from '../surveys/survey.js';
import { healingRollout, startOnce } from './start.js';

/**
 * Notes disruptions on the records of whoever has the instances, and starts the drain of each node that has a deadline.
 * It waits for no lock and no pause. Returns the ids of those that are the cluster's.
 */
export async function disrupt(session: ClusterSession, disruptions: Disruption[]): Promise<string[]> {
  const only = await scopeOf(session, disruptions);
  if (only && only.machines.length + only.pools.length === 0) return [];
  const survey = await surveyCluster(session, { only });
  if (survey.managedBy) return [];
  const owners = [
    ...survey.machines.map((machine) => ({ ...machine, kind: 'machine' as const })),
    ...survey.pools.map((pool) => ({ ...pool, kind: 'pool' as const })),
  ];
  const noted = new Map<string, Disruption>();
  for (const owner of owners) {
    const own = new Set(instancesOnRecord(owner.record.ledger));
    const add = disruptions.filter(({ instanceId }) => own.has(instanceId));
    await writeDisruptions(session, owner, { add });
    for (const disruption of add) noted.set(disruption.instanceId, disruption);
  }

  const rollout = healingRollout(session, hooksIn(survey.ledger));
  const nodes = machinesIn(survey).flatMap((machine): HookMachine[] => {
    const { deadline } = noted.get(machine.instanceId) ?? {};
    if (!deadline || machine.role !== 'node' || hasEnded(machine.state) || !rollout.hooks?.beforeDelete) return [];
    return [{ ...machine, reason: 'interrupted', deadline: new Date(deadline).toISOString() }];
  });
  for (const machines of inGroupsOf(MACHINES_IN_A_HOOK, nodes)) {
    const names = machines.map(({ name }) => name);
    const { reason } = noted.get(machines[0]?.instanceId ?? '') ?? {};
    const key = machines.map(({ instanceId, deadline }) => [instanceId, deadline]);
    const input = { names, reason, machines, rollout };
    await startOnce(session, {
      type: 'drainInterrupted',
      verb: 'drain',
      key,
      words: `Drain ${namesOf(machines, 2)}`,
      input,
    });
  }
  return [...noted.keys()];
}

/** Whose the instances are by their tags. If a read does not show one of them yet, only the records can tell. */
async function scopeOf({ aws, cluster }: ClusterSession, disruptions: Disruption[]): Promise<Scope | undefined> {
  const instances = await Promise.all(disruptions.map(({ instanceId }) => describeInstance(aws, instanceId)));
  if (instances.includes(undefined)) return undefined;
  const live = instances.flatMap((instance) => (instance && !isEnding(instance) ? instance : []));
  return {
    machines: [...new Set(live.flatMap(({ facts }) => (facts?.cluster === cluster.name ? facts.machine : [])))],
    pools: [...new Set(live.flatMap(({ member }) => (member?.cluster === cluster.name ? member.pool : [])))],
  };
}
