import type { Cluster } from '../../contract/schemas/cluster.js';
import { describeState, type InstanceView, isGone } from '../../model/instance.js';
import type { ControlPlane } from '../../model/inventory.js';
import { assumeRegistered, type ClusterRef, type Incarnation, instanceOf } from '../../model/ledger.js';
import { ofKind, type Registration, REGISTRATION_KINDS } from '../../model/resources.js';
import type { Health } from '../../planning/verdict.js';
import type { Aws } from '../aws/sessions.js';
import { whyUnhealthy, healthOf } from '../ec2/gate.js';
import { statusChecksOf, targetHealthOf } from '../ec2/health.js';
import type { Engine } from '../engine.js';
import { clockOf } from '../runtime/waiting.js';
import { currentIncarnation, surveyCluster, type SurveyedMachine } from './survey.js';

/** What stands in the way of replacing one of the control plane's machines. */
export async function checkControlPlane(engine: Engine, { cluster }: ClusterRef): Promise<ControlPlane> {
  const aws = await engine.aws.open(cluster);
  const { machines } = await surveyCluster(engine, aws, cluster, { role: 'control-plane' });
  const unfinished = machines.filter(({ record }) => record.ledger.successor).map(({ name }) => name);
  return { unfinished, unhealthy: await unhealthyOf(engine, aws, cluster, machines) };
}

interface Master {
  name: string;
  incarnation: Incarnation;
  instance?: InstanceView;
}

function mastersIn(cluster: Cluster, surveyed: SurveyedMachine[]): Master[] {
  return surveyed.flatMap((machine) => {
    const incarnation = currentIncarnation(cluster, machine);
    if (incarnation?.role !== 'control-plane' || incarnation.stage !== 'established') return [];
    assumeRegistered(incarnation, cluster);
    const instance = machine.instances.find(({ id }) => id === instanceOf(incarnation)?.id);
    return [{ name: machine.name, incarnation, instance }];
  });
}

function registrationsOf(masters: Master[]): Registration[] {
  return masters.flatMap(({ incarnation }) => ofKind(incarnation.resources, ...REGISTRATION_KINDS));
}

/** Of the machines that stay when those in `going` have gone. */
export async function controlPlaneHealth(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  going: string[],
): Promise<Health[]> {
  const { machines } = await surveyCluster(engine, aws, cluster, { role: 'control-plane' });
  const staying = mastersIn(cluster, machines).filter(({ name }) => !going.includes(name));
  const subjects = staying.map(({ name, incarnation, instance }) => ({
    name,
    instanceId: instanceOf(incarnation)?.id ?? '',
    isGone: isGone(incarnation, instance, clockOf(engine)),
  }));
  return healthOf(aws, subjects, registrationsOf(staying));
}

export async function unhealthyOf(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  surveyed: SurveyedMachine[],
): Promise<ControlPlane['unhealthy']> {
  const machines = mastersIn(cluster, surveyed);
  const registrations = registrationsOf(machines);
  const [checks, health] = await Promise.all([
    statusChecksOf(
      aws,
      machines.flatMap(({ instance }) => instance?.id ?? []),
    ),
    targetHealthOf(aws, registrations),
  ]);
  return machines.flatMap(({ name, incarnation, instance }) => {
    const targets = health.filter((_, index) => registrations[index]?.instanceId === instance?.id);
    const reason = isGone(incarnation, instance, clockOf(engine))
      ? describeState(instance)
      : whyUnhealthy(instance, checks.get(instance?.id ?? ''), targets);
    return reason ? [{ name, reason }] : [];
  });
}
