import { RequestError } from '../../contract/core/failures.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change } from '../../contract/schemas/results.js';
import { versionNumbers } from '../../contract/spec.js';
import type { PlanRow } from '../../model/inventory.js';
import { asNode } from '../../model/pool.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { oldestMinor } from '../../planning/joins.js';
import { laggingRefusals, type Versioned } from '../../planning/skew.js';
import { clusterStatusIn } from '../admission/joins.js';
import { zonesOfMasters } from '../admission/placement.js';
import { isAws } from '../aws/errors.js';
import { lackedZone, zonesOfBalancers } from '../ec2/balancer-zones.js';
import { launchOptions, resolveCandidates } from '../ec2/candidates.js';
import { findLaunchRefusal, findPoolRefusal, rehearsalMessage } from '../ec2/rehearsal.js';
import type { ClusterSession } from '../engine.js';
import { misfitRefusals } from '../images/fit.js';
import { sameImageRefusals } from '../images/upgrades.js';
import { withDefaults } from '../requests/accept.js';
import { machineAt, poolAt } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { type Survey, surveyCluster, type SurveyedMachine } from '../surveys/survey.js';

// Launches that cannot work, which must be known before anything is terminated.

/** What a request would do to one machine, or to a pool, for which `request` is that of a member. */
interface Intended {
  request: AcceptedCreate;
  change: Pick<Change, 'kind' | 'name' | 'action' | 'fields' | 'deletesFirst'>;
}

interface Obstacles {
  refusals: string[];
  warnings: string[];
}

const subjectOf = ({ change: { kind, name } }: Intended): string => `${kind === 'pool' ? 'Pool' : 'Machine'} ${name}`;
const launches = ({ change: { action } }: Intended): boolean => action === 'create' || action === 'replace';

/** `rows` are those of the machines and pools that the calling workflow's request names. */
export async function findObstacles(
  session: ClusterSession,
  desired: Desired,
  survey: Survey,
  rows: PlanRow[],
): Promise<Obstacles> {
  const intended = rows
    .filter(({ change, step }) => change.action !== 'none' || step.role === 'control-plane')
    .map(({ change, step: { index } }) => {
      const entry = change.kind === 'pool' ? asNode(poolAt(desired, index)) : machineAt(desired, index);
      return { change, index, request: withDefaults(entry, currentWorkflow(), false) };
    });
  const { refusals, warnings } = await findInAll(session, survey, intended, desired);
  refusals.push(...laggingRefusals(versionsIn(survey, intended)));
  if (refusals.length > 0) return { refusals, warnings };

  const { aws } = session;
  for (const one of intended.filter(({ change }) => change.deletesFirst)) {
    const { request, change, index } = one;
    const refusal = await (change.kind === 'pool'
      ? findPoolRefusal(aws, request, { options: await launchOptions(aws, poolAt(desired, index)) })
      : resolveCandidates(aws, request).then(
          ({ candidates }) => findLaunchRefusal(aws, request, candidates),
          unresolved,
        ));
    if (refusal) refusals.push(rehearsalMessage(subjectOf(one), refusal));
  }
  return { refusals, warnings };
}

/** The same for a replacement by name, which makes its own dry run. `survey` has the masters and that machine. */
export async function replacementObstacles(
  session: ClusterSession,
  request: AcceptedCreate,
  survey: Survey,
): Promise<string[]> {
  const { cluster, name, role, kubernetesVersion: to } = request;
  const from = versionOf(survey.machines.find((machine) => machine.name === name));
  const fields = from === to ? [] : [{ path: 'kubernetesVersion', from, to }];
  const intended: Intended[] = [{ request, change: { kind: 'machine', name, action: 'replace', fields } }];
  const { refusals } = await findInAll(session, survey, intended, { cluster, machines: [request] });
  // Only a master on a new minor is worth a survey of every node.
  const isRaised =
    role === 'control-plane' && oldestMinor([{ version: to }]) !== oldestMinor(clusterStatusIn(survey).masters);
  return [...refusals, ...laggingRefusals(versionsIn(isRaised ? await surveyCluster(session) : survey, intended))];
}

async function findInAll(
  session: ClusterSession,
  survey: Survey,
  intended: Intended[],
  desired: Desired,
): Promise<Obstacles> {
  const ofImages = intended.map(async (one) => {
    const { request, change } = one;
    const hasNewTypes = launches(one) || change.fields.some(({ path }) => path.startsWith('fallbacks'));
    return [
      ...(hasNewTypes ? await misfitRefusals(session.aws, subjectOf(one), request) : []),
      ...(isUpgrade(change) ? await sameImageRefusals(session.aws, request, change, imagesIn(survey, change)) : []),
    ];
  });
  const [images, zones] = await Promise.all([
    Promise.all(ofImages),
    findLackedZones(session, survey, intended, desired),
  ]);
  return { refusals: [...images.flat(), ...zones.refusals], warnings: zones.warnings };
}

/** An earlier version on the same image may only put right what the files said of it. */
function isUpgrade({ fields }: Intended['change']): boolean {
  const { from, to } = fields.find(({ path }) => path === 'kubernetesVersion') ?? {};
  if (typeof from !== 'string' || typeof to !== 'string') return false;
  const before = versionNumbers(from);
  return (
    (versionNumbers(to)
      .map((number, at) => number - (before[at] ?? number))
      .find(Boolean) ?? 0) > 0
  );
}

/** The images that are known to have the version on record. */
function imagesIn({ machines, pools }: Survey, { kind, name }: Intended['change']): unknown[] {
  if (kind === 'machine') {
    const { instance, current } = machines.find((machine) => machine.name === name) ?? {};
    return [(instance ?? current?.ready?.machine)?.imageId];
  }
  const { settings } = pools.find((pool) => pool.name === name)?.state.ledger ?? {};
  return [settings?.applied.fields['spec.ami.id'] ?? Object.values(settings?.images ?? {})].flat();
}

/** A master that is there already is only warned of, so that the rest of the cluster can still change. */
async function findLackedZones(
  { aws }: ClusterSession,
  survey: Survey,
  intended: Intended[],
  desired: Desired,
): Promise<Obstacles> {
  const found: Obstacles = { refusals: [], warnings: [] };
  const masters = intended.filter(({ request }) => request.role === 'control-plane');
  const balancers = masters.length > 0 ? await zonesOfBalancers(aws, desired.cluster) : [];
  if (balancers.length === 0) return found;

  const spread = await zonesOfMasters(aws, desired, survey.machines);
  for (const one of masters) {
    const { name } = one.change;
    const { instance, current } = survey.machines.find((machine) => machine.name === name) ?? {};
    const present = instance?.zone ?? current?.ready?.machine.availabilityZone;
    if (launches(one)) {
      const zone = spread.get(name) ?? present;
      const preferred = zone ? { zone, subnetId: instance?.subnetId } : undefined;
      const { candidates = [] } = (await resolveCandidates(aws, { ...one.request, preferred }).catch(unresolved)) ?? {};
      const [lacked] = candidates.flatMap(({ availabilityZone }) => lackedZone(balancers, availabilityZone) ?? []);
      if (lacked) found.refusals.push(`Control-plane machine ${name} would launch in ${lacked}`);
    } else {
      const lacked = present && lackedZone(balancers, present);
      if (lacked) found.warnings.push(`control-plane machine ${name} is in ${lacked}`);
    }
  }
  return found;
}

/** A lookup that fails is reported by the launch, before that removes anything. */
function unresolved(error: unknown): undefined {
  if (error instanceof RequestError || isAws(error, 'denied')) return undefined;
  throw error;
}

function versionOf({ current, instance }: Partial<SurveyedMachine> = {}): string | undefined {
  return (current?.applied?.fields ?? instance?.facts)?.kubernetesVersion as string | undefined;
}

function versionsIn({ machines, pools }: Survey, intended: Intended[]): Versioned[] {
  const all = new Map<string, Versioned>();
  const note = (one: Versioned): unknown => all.set(one.subject, { ...all.get(one.subject), ...one });
  for (const machine of machines)
    if (machine.current)
      note({ subject: `machine ${machine.name}`, role: machine.current.role, from: versionOf(machine) });
  for (const { name, state } of pools) {
    const from = state.ledger.settings?.applied.fields.kubernetesVersion as string | undefined;
    note({ subject: `pool ${name}`, role: 'node', from });
  }
  for (const { request, change } of intended.filter(launches))
    note({ subject: `${change.kind} ${change.name}`, role: request.role, to: request.kubernetesVersion });
  return [...all.values()];
}
