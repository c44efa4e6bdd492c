import { GetCallerIdentityCommand } from '@aws-sdk/client-sts';
import pLimit from 'p-limit';
import { plainTextOf, storeFor } from '../../contract/bootstrap.js';
import { someOf } from '../../contract/core/lists.js';
import { SEARCH_ATTRIBUTES } from '../../contract/core/workflows.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineEntry, MachineRequest } from '../../contract/schemas/requests.js';
import type { Check } from '../../contract/schemas/results.js';
import { isEnding } from '../../model/instance.js';
import { isAdoptionToken } from '../../model/tags.js';
import { sha256 } from '../../planning/digest.js';
import { Aws } from '../aws/sessions.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { openPayload } from '../bootstrap/payload.js';
import { planAdoption } from '../ec2/adoption.js';
import { instancesOfCluster } from '../ec2/instances.js';
import type { ClusterSession, Engine } from '../engine.js';
import { findUnusableData } from '../health/stored-data.js';
import { withDefaults } from '../requests/accept.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { surveyCluster } from '../surveys/survey.js';
import { Checklist, type CheckResult, failed, ifDenied, type Inspection, ok, skipped, warning } from './checklist.js';
import { checkKeyPair, checkLaunch, checkProfile } from './launch-checks.js';
import { checkBalancers, checkBalancerZones, checkGroup, checkSubnets } from './network-checks.js';
import { checkAddressPermission, checkInstancePermissions, checkReads } from './permission-checks.js';
import { type CheckRequest, entriesOf, plannedLaunchesOf } from './planned-launches.js';
import { planProbes, type Probes } from './store-probes.js';
import { trialOf } from './trial.js';

interface AccountInspection {
  /** Empty if the worker could not sign in. */
  account: string;
  checks: Check[];
  probes?: Probes;
  /** A request for a trial machine, modelled on the first launch that EC2 would allow. */
  trial?: MachineRequest;
}

const PAYLOADS_AT_ONCE = 4;

/** Runs every check that changes nothing in AWS. `name` is the name for the trial machine. */
export async function inspectAccount(
  engine: Engine,
  { cluster, name }: { cluster: Cluster; name: string },
): Promise<AccountInspection> {
  const request = (await recordedInput(engine, currentWorkflow())) as CheckRequest;
  const list = new Checklist(engine);
  const [aws] = await Promise.all([
    list.run('credentials', '', () => signIn(engine, cluster).catch(ifDenied(failed))),
    list.run('seal-key', '', () => checkSealKey(engine, request.keyId)),
    list.run('search-attributes', '', () => checkSearchAttributes(engine)),
  ]);
  if (!aws) {
    list.skip('aws', 'nothing in the account can be checked until the worker can sign in');
    return { account: '', checks: await list.results() };
  }

  const inspection = { list, aws };
  const entries = entriesOf(request);
  const [trial, probes] = await Promise.all([
    checkLaunches(inspection, request, name),
    planProbes(inspection, cluster, entries),
    checkReads(inspection),
    list.run('stored-data', '', () => checkStoredData({ engine, aws, cluster })),
    pLimit(PAYLOADS_AT_ONCE).map(entries, (entry) => checkSource(inspection, cluster, entry)),
  ]);
  return { account: aws.account, checks: await list.results(), probes, trial };
}

async function signIn(engine: Engine, cluster: Cluster): Promise<CheckResult<Aws>> {
  const shared = await engine.aws.open(cluster);
  // STS is asked again, because the credentials may have expired since the shared session was opened.
  const { Account = '', Arn = '' } = await shared.clients.sts.send(new GetCallerIdentityCommand({}));
  // A new session has an empty cache, so that no check passes on what an earlier run saw.
  const aws = new Aws(shared.region, shared.pollIntervalMs, () => shared.clients);
  const session = Object.assign(aws, { account: Account, partition: shared.partition });
  return ok(`account ${Account} in ${cluster.region}, as ${Arn}`, session);
}

function checkSealKey({ keys }: Engine, keyId: string | undefined): CheckResult {
  const held = keys.map(({ id }) => id);
  if (!keyId) return skipped('the caller named no key. Set MILLWRIGHT_SEAL_KEYS where the caller runs.');
  // A caller may have sent the key itself by mistake, so what it sent is not repeated.
  if (held.includes(keyId)) return ok(`the worker holds the caller's key, ${keyId}`);
  return failed(`the worker holds ${held.join(', ')}, and not the caller's. Give both the same MILLWRIGHT_SEAL_KEYS.`);
}

/** A pool keeps its sealed data for as long as it lives, which may be longer than the key. */
async function checkStoredData(session: ClusterSession): Promise<CheckResult> {
  const survey = await surveyCluster(session, { toleratesAwsErrors: true });
  const unusable = await findUnusableData(session.engine, survey);
  if (unusable[0])
    return failed(
      `${someOf(
        unusable.map(({ cause }) => cause),
        5,
        ' ',
      )} ${unusable[0].nextStep}`,
    );
  return ok(survey.pools.length > 0 ? 'the worker can open the data that the pools launch from' : undefined);
}

function checkSearchAttributes({ searchable }: Engine): CheckResult {
  if (searchable) return ok('the web UI can filter by cluster and machine');
  const names = Object.values(SEARCH_ATTRIBUTES).join(', ');
  return warning(
    `the worker runs without them, so the web UI cannot filter by cluster. Add ${names} to the namespace as Keyword ` +
      'attributes, leave MILLWRIGHT_SEARCH_ATTRIBUTES at auto, and restart the worker.',
  );
}

async function checkLaunches(
  inspection: Inspection,
  request: CheckRequest,
  trialName: string,
): Promise<MachineRequest | undefined> {
  const { list, aws } = inspection;
  const { cluster } = request;
  const [launches, existing = []] = await Promise.all([
    plannedLaunchesOf(inspection, request),
    list.run('read-permission', 'instances', async () =>
      ok(undefined, await instancesOfCluster(aws, cluster.name, true)),
    ),
  ]);
  const subnets = await checkSubnets(inspection, request, launches, existing);
  const controlPlane = launches.find(({ entry }) => entry.role === 'control-plane');
  const vpcId = subnets.get(controlPlane?.subnetId ?? cluster.subnets?.[0]?.id ?? launches[0]?.subnetId)?.VpcId;
  const { controlPlaneIAMInstanceProfile = [], nodesIAMInstanceProfiles = [] } = cluster.s3Bucket ?? {};
  // An adopted instance is no use for the dry runs, because its disks and interfaces lack the cluster's tag.
  const sample = existing.find((one) => !isEnding(one) && !one.copyOf && !isAdoptionToken(one.facts?.token ?? ''));

  const masters = [
    ...launches
      .filter(({ entry }) => entry.role === 'control-plane')
      .map(({ entry, subnetId }) => ({ name: entry.name, zone: subnets.get(subnetId)?.AvailabilityZone })),
    ...existing
      .filter((one) => one.facts?.role === 'control-plane' && !isEnding(one) && !one.copyOf)
      .map(({ id, facts, zone }) => ({ name: facts?.machine ?? id, zone })),
  ];

  if (launches.length === 0) list.skip('launch-permission', 'the request launches no machine or pool');
  const [allowed] = await Promise.all([
    Promise.all(launches.map((launch) => checkLaunch(inspection, launch, subnets.get(launch.subnetId)))),
    ...launches.filter(({ spec }) => spec.elasticIpPool).map((launch) => checkAddressPermission(inspection, launch)),
    ...Object.values(cluster.securityGroups ?? {}).map((id) => checkGroup(inspection, id, vpcId)),
    ...[controlPlaneIAMInstanceProfile, nodesIAMInstanceProfiles].flat().map((name) => checkProfile(inspection, name)),
    launches.length === 0 && cluster.sshKeyName && checkKeyPair(inspection, cluster.sshKeyName),
    checkBalancers(inspection, cluster, vpcId),
    checkBalancerZones(inspection, cluster, masters),
    checkInstancePermissions(inspection, cluster, sample),
  ]);
  const first = allowed.findIndex(Boolean);
  const [launch, candidate] = [launches[first], allowed[first]];
  return launch && candidate && trialOf(trialName, launch, candidate);
}

/** Checks what the machine would come from: an instance to adopt, or bootstrap data. */
async function checkSource({ list, aws }: Inspection, cluster: Cluster, entry: MachineEntry): Promise<void> {
  const { name, spec, adopt, bootstrap } = entry;
  const request = withDefaults({ cluster, ...entry }, currentWorkflow(), false);
  if (adopt) {
    return list.run('adoption', name, async () => {
      await planAdoption(list.engine, request, (owner) => owner.cluster === cluster.name && owner.machine === name);
      return ok(`${request.adopts ?? ''} can be adopted`);
    });
  }
  if (!bootstrap) {
    list.skip('bootstrap-data', 'some machines were given none');
    return;
  }

  const { format, sealed, s3Uri } = bootstrap;
  const source = s3Uri ?? sealed?.slice(-64) ?? sha256(plainTextOf(bootstrap));
  const { ignition, cloudInit, uncompressedUserData, ami, iamInstanceProfile } = spec;
  const key = [format, source, ignition, cloudInit, uncompressedUserData, ami, Boolean(iamInstanceProfile)];
  return list.runPerKey('bootstrap-data', name, key, async () => {
    try {
      const payload = await openPayload(list.engine, request, bootstrap);
      const { warnings } = await prepareDelivery(aws, request, payload);
      if (warnings.length > 0) return warning(warnings.join('; '));
      const store = storeFor(format, spec);
      return ok(`${payload.data.length} bytes of ${format}, to go ${store === 'inline' ? store : `through ${store}`}`);
    } catch (error) {
      return ifDenied(failed)(error);
    }
  });
}
