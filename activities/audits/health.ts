import type { FindingKind } from '../../contract/core/kinds.js';
import { memberName } from '../../contract/core/pools.js';
import type { Disruption, HealSettings, Source } from '../../model/disruptions.js';
import type { Discrepancy } from '../../model/inventory.js';
import { certificatesEndOf } from '../../planning/age.js';
import { healSettingsOf, isEstablished } from '../../planning/disruptions.js';
import { isLate } from '../../planning/pool-members.js';
import type { ClusterSession } from '../engine.js';
import { applySightings, sightInEc2, sightNodes } from '../health/sightings.js';
import { findUnusableData } from '../health/stored-data.js';
import type { Survey, SurveyedMachine, SurveyedPool } from '../surveys/survey.js';
import { finding } from './findings.js';

const KINDS: Partial<Record<Source, FindingKind>> = {
  status: 'instance-impaired',
  event: 'instance-ending',
  spot: 'instance-ending',
  report: 'instance-ending',
  node: 'node-unhealthy',
};

/** Reads each source for itself, so that it also serves a cluster that is not watched. */
export async function healthFindings(session: ClusterSession, survey: Survey): Promise<Discrepancy[]> {
  const { engine, cluster } = session;
  const sightings = survey.hasInstances
    ? await Promise.all([sightInEc2(session, 'status'), sightInEc2(session, 'event'), sightNodes(session, survey)])
    : [];
  applySightings(survey, sightings);
  return [
    ...sightings.flatMap(({ sources, unread }): Discrepancy | [] => {
      const kind = sources.includes('node') ? 'node-unread' : 'instance-unread';
      return unread ? { finding: { kind, id: cluster.name, detail: `In this cluster, ${unread}.` } } : [];
    }),
    ...(await findUnusableData(engine, survey)).map(({ name, cause, nextStep }) =>
      finding('unusable-data', name, name, `${cause} ${nextStep}`),
    ),
    ...survey.machines.flatMap(ofMachine),
    ...survey.pools.flatMap(ofPool),
  ];
}

function ofMachine({ name, record, current, instance }: SurveyedMachine): Discrepancy[] {
  const end = current && certificatesEndOf(current, instance, Date.now());
  return [
    ...ofDisruptions(name, record.disruptions ?? [], current?.heal && healSettingsOf(current.heal)),
    ...(end
      ? [finding('certificates', name, name, `The certificates of ${name} end on ${end}. An apply replaces it.`)]
      : []),
  ];
}

function ofPool({ name: pool, state }: SurveyedPool): Discrepancy[] {
  const { settings } = state.ledger;
  return state.members.flatMap((member) => {
    const name = memberName(pool, member.id);
    return settings && isLate(member, state, settings, Date.now())
      ? [finding('instance-pending', member.id, name, `${name} is still pending after timeouts.ready.`)]
      : ofDisruptions(name, member.disruptions, settings?.heal);
  });
}

/** An instance that has just been launched has no Node yet. */
function ofDisruptions(name: string, disruptions: Disruption[], heal?: HealSettings): Discrepancy[] {
  return disruptions.flatMap((disruption) => {
    const { source, instanceId, reason, condition } = disruption;
    const kind = (condition ?? isEstablished(disruption, heal, Date.now())) ? KINDS[source] : undefined;
    return kind ? finding(kind, instanceId, name, `${name} is ${reason}.`) : [];
  });
}
