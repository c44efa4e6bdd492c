import type { Cluster } from '../../contract/schemas/cluster.js';
import { describeState } from '../../model/instance.js';
import type { ControlPlane } from '../../model/inventory.js';
import { type ClusterRef, instanceOf, registrationsOf } from '../../model/ledger.js';
import type { Registration } from '../../model/resources.js';
import type { Health } from '../../planning/removal-preflight.js';
import { healthOf, whyUnhealthy } from '../ec2/gate.js';
import { statusChecksOf, targetHealthOf } from '../ec2/health.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { type Survey, type SurveyedMachine, surveyMasters } from './survey.js';

/** What stands in the way of replacing one of the control plane's machines. */
export async function checkControlPlane(engine: Engine, ref: ClusterRef): Promise<ControlPlane> {
  const session = await openCluster(engine, ref);
  const survey = await surveyMasters(session);
  const unfinished = survey.machines.filter(({ record }) => record.ledger.successor).map(({ name }) => name);
  return { unfinished, unhealthy: await unhealthyMasters(session, survey) };
}

const UNFIT = 'no longer able to serve';

type Master = SurveyedMachine & { registrations: Registration[] };

function mastersIn(cluster: Cluster, machines: SurveyedMachine[]): Master[] {
  return machines.flatMap((machine) => {
    const { current } = machine;
    const isMaster = current?.role === 'control-plane' && current.stage === 'established';
    return isMaster ? [{ ...machine, registrations: registrationsOf(current, cluster) }] : [];
  });
}

/** The health of the masters that stay once those in `going` have gone. */
export async function controlPlaneHealth(session: ClusterSession, going: string[]): Promise<Health[]> {
  const { machines, ledger } = await surveyMasters(session);
  const staying = mastersIn(session.cluster, machines).filter(({ name }) => !going.includes(name));
  const subjects = staying.map(({ name, current, instanceState }) => ({
    name,
    instanceId: instanceOf(current)?.id ?? '',
    isGone: instanceState === 'gone',
  }));
  const registrations = staying.flatMap((master) => master.registrations);
  const health = await healthOf(session.aws, subjects, registrations);
  return health.map((master, index) =>
    ledger.unfit?.includes(subjects[index]?.instanceId ?? '') ? { ...master, problem: UNFIT, isDown: true } : master,
  );
}

export async function unhealthyMasters(
  { aws, cluster }: ClusterSession,
  { machines, ledger }: Survey,
): Promise<ControlPlane['unhealthy']> {
  const masters = mastersIn(cluster, machines);
  const ids = masters.flatMap(({ instance }) => instance?.id ?? []);
  const registrations = masters.flatMap((master) => master.registrations);
  const [checks, health] = await Promise.all([statusChecksOf(aws, ids), targetHealthOf(aws, registrations)]);
  return masters.flatMap(({ name, current, instance, instanceState }) => {
    const id = instanceOf(current)?.id;
    if (instanceState === 'gone') return [{ name, reason: describeState(instance), lostInstanceId: id }];
    const targets = health.filter((_, index) => registrations[index]?.instanceId === id);
    const reason = ledger.unfit?.includes(id ?? '') ? UNFIT : whyUnhealthy(instance, checks.get(id ?? ''), targets);
    return reason ? [{ name, reason }] : [];
  });
}
