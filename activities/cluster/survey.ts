import pLimit from 'p-limit';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { InstanceView } from '../../model/instance.js';
import { RECORD_WORKFLOW } from '../../model/ledger.js';
import type { Resource } from '../../model/resources.js';
import type { Aws } from '../aws/sessions.js';
import { instancesOfCluster } from '../ec2/instances.js';
import { taggedMachine } from '../ec2/recall.js';
import type { Engine } from '../engine.js';
import { readRecord, recordId, recordIdPrefix, type StoredRecord } from '../records/store.js';

/** What EC2's tags and the records each say of one machine name. */
export interface SurveyedMachine {
  name: string;
  record?: StoredRecord;
  /** Without those of retired incarnations, which only a lagging read can show as live. */
  instances: InstanceView[];
  /** Of every incarnation that the record or a tag still tells of. */
  resources: Resource[];
}

export interface SurveyOptions {
  /** Names that the caller has seen on other resources. */
  alsoNamed?: string[];
  /** Leaves out terminated instances, which after a delete are most of them. */
  liveOnly?: boolean;
}

const CONCURRENT_READS = 16;

/**
 * Reads EC2 first and the records second. A resource is recorded before it is made, so nothing that a create in
 * flight has made can look unrecorded.
 */
export async function surveyCluster(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  { alsoNamed = [], liveOnly = false }: SurveyOptions = {},
): Promise<SurveyedMachine[]> {
  const byName = new Map<string, InstanceView[]>(alsoNamed.map((name) => [name, []]));
  for (const instance of await instancesOfCluster(aws, cluster.name, liveOnly)) {
    if (instance.facts) byName.set(instance.facts.machine, [...(byName.get(instance.facts.machine) ?? []), instance]);
  }
  for (const name of await namesOfOpenRecords(engine, aws, cluster.name)) byName.set(name, byName.get(name) ?? []);

  return pLimit(CONCURRENT_READS).map([...byName.keys()].sort(), async (name) => {
    const record = await readRecord(engine, recordId(aws, cluster.name, name));
    const { machine, leftovers = [], retired = [] } = record?.ledger ?? {};
    const tagged = byName.get(name) ?? [];
    const resources = [
      ...(machine?.resources ?? []),
      ...leftovers.map(({ resource }) => resource),
      ...tagged.flatMap((instance) =>
        instance.facts ? taggedMachine(cluster, instance, instance.facts).incarnation.resources : [],
      ),
    ];
    const instances = tagged.filter(({ facts }) => !retired.includes(facts?.incarnation ?? ''));
    return { name, record, instances, resources };
  });
}

async function namesOfOpenRecords({ temporal }: Engine, aws: Aws, cluster: string): Promise<string[]> {
  // The prefix is made of validated names, which hold nothing that a query reads as syntax.
  const prefix = recordIdPrefix(aws, cluster);
  const query = `WorkflowType = '${RECORD_WORKFLOW}' AND ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${prefix}'`;
  const names: string[] = [];
  for await (const { memo } of temporal.workflow.list({ query })) names.push(String(memo?.machine));
  return names;
}
