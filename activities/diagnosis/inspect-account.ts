import { GetCallerIdentityCommand } from '@aws-sdk/client-sts';
import pLimit from 'p-limit';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineEntry, MachineRequest } from '../../contract/schemas/requests.js';
import type { Check } from '../../contract/schemas/results.js';
import { storeFor } from '../../contract/stores.js';
import { SEARCH_ATTRIBUTES } from '../../contract/workflows.js';
import { isEnding } from '../../model/instance.js';
import { sha256 } from '../../planning/digest.js';
import { Aws } from '../aws/sessions.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { openPayload, plainTextOf } from '../bootstrap/payload.js';
import { planAdoption } from '../ec2/adoption.js';
import { instancesOfCluster } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { withDefaults } from '../requests/accept.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { Checklist, failed, ifDenied, type Inspection, ok, skipped, type Verdict, warning } from './checklist.js';
import { checkKeyPair, checkLaunch, checkProfile } from './launch-checks.js';
import { checkBalancers, checkGroup, checkSubnets } from './network-checks.js';
import { checkAddressPermission, checkCallsOn, checkReads } from './permission-checks.js';
import { type CheckRequest, entriesOf, needsOf } from './planned-launches.js';
import { planProbes, type Probes } from './store-probes.js';
import { trialOf } from './trial.js';

export interface AccountInspection {
  /** Empty if the worker could not sign in. */
  account: string;
  checks: Check[];
  probes?: Probes;
  /** A machine like the request's first that EC2 would launch. */
  trial?: MachineRequest;
}

const PAYLOADS_AT_ONCE = 4;

/** Every check of the workflow's request that changes nothing. `name` is for what later steps make. */
export async function inspectAccount(
  engine: Engine,
  { cluster, name }: { cluster: Cluster; name: string },
): Promise<AccountInspection> {
  const request = (await recordedInput(engine, currentWorkflow())) as CheckRequest;
  const list = new Checklist(engine);
  const [aws] = await Promise.all([
    list.check('credentials', '', () => signIn(engine, cluster).catch(ifDenied(failed))),
    list.check('seal-key', '', () => compareKeys(engine, request.keyId)),
    list.check('search-attributes', '', () => judgeSearch(engine)),
  ]);
  if (!aws) {
    await list.check('aws', '', () => skipped('nothing in the account can be checked until the worker can sign in'));
    return { account: '', checks: await list.results() };
  }

  const inspection = { list, aws };
  const entries = entriesOf(request);
  const [trial, probes] = await Promise.all([
    checkLaunches(inspection, request, name),
    planProbes(inspection, cluster, entries),
    checkReads(inspection),
    pLimit(PAYLOADS_AT_ONCE).map(entries, (entry) => checkSource(inspection, cluster, entry)),
  ]);
  return { account: aws.account, checks: await list.results(), probes, trial };
}

async function signIn(engine: Engine, cluster: Cluster): Promise<Verdict<Aws>> {
  const shared = await engine.aws.open(cluster);
  // The session may be older than the credentials' last day.
  const { Account = '', Arn = '' } = await shared.clients.sts.send(new GetCallerIdentityCommand({}));
  // With lookups of its own, so that no check passes on what an earlier run saw.
  const aws = new Aws(shared.region, shared.pollIntervalMs, () => shared.clients);
  const session = Object.assign(aws, { account: Account, partition: shared.partition });
  return ok(`account ${Account} in ${cluster.region}, as ${Arn}`, session);
}

function compareKeys({ keys }: Engine, keyId: string | undefined): Verdict {
  const held = keys.map(({ id }) => id);
  if (!keyId) return skipped('the caller named no key. Set MILLWRIGHT_SEAL_KEYS where the caller runs.');
  // A caller may have sent the key itself by mistake, so what it sent is not repeated.
  if (held.includes(keyId)) return ok(`the worker holds the caller's key, ${keyId}`);
  return failed(`the worker holds ${held.join(', ')}, and not the caller's. Give both the same MILLWRIGHT_SEAL_KEYS.`);
}

function judgeSearch({ searchable }: Engine): Verdict {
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
  const [needs, existing = []] = await Promise.all([
    needsOf(inspection, request),
    list.check('read-permission', 'instances', async () =>
      ok(undefined, await instancesOfCluster(aws, cluster.name, true)),
    ),
  ]);
  const subnets = await checkSubnets(inspection, request, needs, existing);
  const subnetOf = (id = ''): ReturnType<typeof subnets.get> => subnets.get(id);
  const home = needs.find(({ entry }) => entry.role === 'control-plane')?.subnetId ?? cluster.subnets?.[0]?.id;
  const vpcId = subnetOf(home ?? needs[0]?.subnetId)?.VpcId;
  const { controlPlaneIAMInstanceProfile = [], nodesIAMInstanceProfiles = [] } = cluster.s3Bucket ?? {};
  // The disks and interfaces of an adopted instance lack the cluster's tag.
  const sample = existing.find((one) => !isEnding(one) && !one.facts?.token.endsWith('-adopted'));

  const [allowed] = await Promise.all([
    Promise.all(needs.map((need) => checkLaunch(inspection, need, subnetOf(need.subnetId)))),
    needs.length === 0 && list.check('launch-permission', '', () => skipped('the request launches no machine or pool')),
    ...needs.filter(({ spec }) => spec.elasticIpPool).map((need) => checkAddressPermission(inspection, need)),
    ...Object.values(cluster.securityGroups ?? {}).map((id) => checkGroup(inspection, id, vpcId)),
    ...[controlPlaneIAMInstanceProfile, nodesIAMInstanceProfiles].flat().map((name) => checkProfile(inspection, name)),
    needs.length === 0 && cluster.sshKeyName && checkKeyPair(inspection, cluster.sshKeyName),
    checkBalancers(inspection, cluster, vpcId),
    checkCallsOn(inspection, sample),
  ]);
  const first = allowed.findIndex(Boolean);
  const [need, candidate] = [needs[first], allowed[first]];
  return need && candidate && trialOf(trialName, need, candidate);
}

/** What the machine would come from: an instance to adopt, or bootstrap data. */
function checkSource({ list, aws }: Inspection, cluster: Cluster, entry: MachineEntry): Promise<undefined> {
  const { name, spec, adopt, bootstrap } = entry;
  const request = withDefaults({ cluster, ...entry }, currentWorkflow(), false);
  if (adopt) {
    return list.check('adoption', name, async () => {
      await planAdoption(list.engine, request, (owner) => owner.cluster === cluster.name && owner.machine === name);
      return ok(`${request.adopts ?? ''} can be adopted`);
    });
  }
  if (!bootstrap) return list.check('bootstrap-data', '', () => skipped('some machines were given none'));

  const { format, sealed, s3Uri } = bootstrap;
  const source = s3Uri ?? sealed?.slice(-64) ?? sha256(plainTextOf(bootstrap));
  return list.check(
    'bootstrap-data',
    name,
    async () => {
      try {
        const payload = await openPayload(list.engine, cluster, bootstrap);
        const { warnings } = await prepareDelivery(aws, request, payload);
        if (warnings.length > 0) return warning(warnings.join('; '));
        return ok(
          `${payload.data.length} bytes of ${format}, to go ${storeFor(format, spec) === 'inline' ? 'inline' : `through ${storeFor(format, spec)}`}`,
        );
      } catch (error) {
        return ifDenied(failed)(error);
      }
    },
    [
      format,
      source,
      spec.ignition,
      spec.cloudInit,
      spec.uncompressedUserData,
      spec.ami,
      Boolean(spec.iamInstanceProfile),
    ],
  );
}
