import type { Cluster } from '../../contract/schemas/cluster.js';
import { describeState, isGone } from '../../model/instance.js';
import type { ControlPlane } from '../../model/inventory.js';
import { assumeRegistered, type ClusterRef, instanceOf } from '../../model/ledger.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import type { Aws } from '../aws/sessions.js';
import { ailmentOf } from '../ec2/gate.js';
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

export async function unhealthyOf(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  surveyed: SurveyedMachine[],
): Promise<ControlPlane['unhealthy']> {
  const machines = surveyed.flatMap((machine) => {
    const incarnation = currentIncarnation(cluster, machine);
    if (incarnation?.role !== 'control-plane' || incarnation.stage !== 'established') return [];
    assumeRegistered(incarnation, cluster);
    return [
      {
        name: machine.name,
        incarnation,
        instance: machine.instances.find(({ id }) => id === instanceOf(incarnation)?.id),
      },
    ];
  });
  const registrations = machines.flatMap(({ incarnation }) => ofKind(incarnation.resources, ...REGISTRATION_KINDS));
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
      : ailmentOf(instance, checks.get(instance?.id ?? ''), targets);
    return reason ? [{ name, reason }] : [];
  });
}
