import type { RequestOf, Role } from '../../contract/schemas/requests.js';
import { failure } from '../../model/failure.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { type ComingChange, hasSnapshots } from '../../model/snapshots.js';
import { sharesInterfaces } from '../../planning/changes.js';
import { admitJoins, clusterStatusIn, reviewJoins } from '../admission/joins.js';
import { admitKeys } from '../admission/keys.js';
import { lostAddressWarnings } from '../ec2/address-drift.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { earlierPlanOfReplacement } from '../requests/as-before.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { readPromptly } from '../runtime/waiting.js';
import { membersOf } from '../surveys/listing.js';
import { restoreRefusals } from '../surveys/restore.js';
import { scopeOf, surveyCluster, surveyMasters } from '../surveys/survey.js';
import { replacementObstacles } from './obstacles.js';
import { preflight, refuseAny } from './preflight.js';

export interface ReplacementPlan {
  /** The role that the machine has now. */
  role?: Role;
  /** Set for a master that was deleted on purpose, which is created again. */
  remake?: { joins: boolean };
  savesFirst?: ComingChange;
  warnings?: string[];
}

/** The plan of a replacement by name: one change that is forced, under the same rules as an apply's. */
export async function planReplacement(engine: Engine, request: AcceptedCreate): Promise<ReplacementPlan> {
  const { cluster, name, role, spec, source } = request;
  const session = await openCluster(engine, { cluster });
  const survey = await surveyMasters(session, [name]);
  const { current, instance } = survey.machines.find((machine) => machine.name === name) ?? {};
  const earlier = await earlierPlanOfReplacement(engine);
  if (earlier) return { role: current?.role, ...earlier };

  const isRemade = !current && role === 'control-plane' && survey.ledger.deleted.includes(name);
  if (!current && !isRemade) {
    await readPromptly(engine, request, (reading) => refuseIfMember(reading, name));
    return {};
  }

  if ([role, current?.role].includes('control-plane')) refuseAny(await restoreRefusals(session, survey));
  const { rollout } = (await recordedInput(engine, source)) as RequestOf<'replaceMachine'>;
  const change = { kind: 'machine', name, action: 'replace', deletesFirst: sharesInterfaces(spec, instance) } as const;
  const launch = { kind: 'machine', name, role, isSuccessor: !isRemade, source } as const;
  const review = await reviewJoins(engine, [launch], clusterStatusIn(survey));
  refuseAny([...review.refusals, ...preflight({ cluster, machines: [request], rollout }, survey, [change])]);
  refuseAny(await replacementObstacles(session, request, survey));
  await admitKeys(session);
  await admitJoins(session, review);
  const joins = review.launches.some((one) => one.joins);
  const coming = { what: 'a replacement', joining: joins && role === 'control-plane' ? [name] : [], leaving: [name] };
  const saves = hasSnapshots(cluster, survey.ledger) && [role, current?.role].includes('control-plane');
  const warnings = await lostAddressWarnings(session.aws, `machine ${name}`, instance);
  return {
    warnings,
    ...(isRemade ? { remake: { joins } } : { role: current?.role }),
    savesFirst: saves ? coming : undefined,
  };
}

async function refuseIfMember(session: ClusterSession, name: string): Promise<void> {
  const { pools } = await surveyCluster(session, { only: scopeOf([name]) });
  if (pools.flatMap(membersOf).some((member) => member.name === name))
    throw failure('Conflict', `${name} is a member of a pool. Give its name to replacePool.`);
}
