import type { ControlPlane } from '../../model/inventory.js';
import { type ClusterRef, instanceOf, registrationsOf } from '../../model/ledger.js';
import { healSettingsOf, isEstablished } from '../../planning/disruptions.js';
import { needsMending } from '../../planning/health.js';
import { type Examined, readHealth } from '../ec2/health.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { type Survey, surveyMasters } from './survey.js';

/** What stands in the way of replacing one of the control plane's machines. */
export async function inspectControlPlane(engine: Engine, ref: ClusterRef): Promise<ControlPlane> {
  const session = await openCluster(engine, ref);
  const survey = await surveyMasters(session);
  const unfinished = survey.machines.filter(({ record }) => record.ledger.successor).map(({ name }) => name);
  return { unfinished, unhealthy: await unhealthyMasters(session, survey) };
}

export async function unhealthyMasters(session: ClusterSession, survey: Survey): Promise<ControlPlane['unhealthy']> {
  const unhealthy = (await healthOfMasters(session, survey)).filter(needsMending);
  return unhealthy.map(({ name, instanceId, condition, problem = '' }) => ({
    name,
    reason: problem,
    lostInstanceId: condition === 'gone' && instanceId ? instanceId : undefined,
  }));
}

/** The health of each master that has passed its gate. */
export function healthOfMasters({ aws, cluster }: ClusterSession, { machines, ledger }: Survey): Promise<Examined[]> {
  const masters = machines.flatMap(({ name, record, current, instance, instanceState }) => {
    if (current?.role !== 'control-plane' || current.stage !== 'established') return [];
    const instanceId = instanceOf(current)?.id ?? '';
    const heal = current.heal && healSettingsOf(current.heal);
    return {
      name,
      instanceId,
      instance,
      isGone: instanceState === 'gone',
      isUnfit: ledger.unfit?.includes(instanceId),
      disruptions: record.disruptions?.filter(
        (one) => one.instanceId === instanceId && one.source === 'node' && isEstablished(one, heal, Date.now()),
      ),
      registrations: registrationsOf(current, cluster),
    };
  });
  const registrations = masters.flatMap((master) => master.registrations);
  return readHealth(aws, masters, registrations);
}
