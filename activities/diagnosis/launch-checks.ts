import {
  type _InstanceType,
  DescribeImagesCommand,
  DescribeInstanceTypeOfferingsCommand,
  DescribeInstanceTypesCommand,
  DescribeKeyPairsCommand,
  RunInstancesCommand,
  type Subnet,
} from '@aws-sdk/client-ec2';
import { GetInstanceProfileCommand } from '@aws-sdk/client-iam';
import { marketOf } from '../../contract/spec.js';
import type { Candidate } from '../../model/launch.js';
import { clientToken } from '../../model/tags.js';
import { ignoring, isAws } from '../aws/errors.js';
import { launchFailure } from '../ec2/launch-failures.js';
import { parametersFor } from '../ec2/prepare-launch.js';
import { misfitOf } from '../images/fit.js';
import { type ResolvedImage, resolveImage } from '../images/lookup.js';
import { withDefaults } from '../requests/accept.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { failed, type Inspection, ok, skipped, warning } from './checklist.js';
import { checkGroupsOf } from './network-checks.js';
import type { PlannedLaunch } from './planned-launches.js';

/** EC2 admits two launch calls a second, dry runs included. */
const MOST_DRY_RUNS = 20;

/** Checks everything that a launch refers to, and then dry-runs it. Returns the candidate if EC2 would allow it. */
export async function checkLaunch(
  inspection: Inspection,
  launch: PlannedLaunch,
  subnet?: Subnet,
): Promise<Candidate | undefined> {
  const { label, cluster, spec } = launch;
  const { instanceType = '', iamInstanceProfile, sshKeyName = cluster.sshKeyName } = spec;
  const { SubnetId: subnetId, AvailabilityZone: availabilityZone, VpcId } = subnet ?? {};
  const [image, securityGroupIds] = await Promise.all([
    checkImage(inspection, launch),
    checkGroupsOf(inspection, launch, VpcId),
    checkOffering(inspection, launch, availabilityZone),
    iamInstanceProfile && checkProfile(inspection, iamInstanceProfile),
    sshKeyName && checkKeyPair(inspection, sshKeyName),
  ]);
  if (!image || !securityGroupIds || !subnetId || !availabilityZone) {
    const why = 'EC2 can be asked once the image, subnet and security groups are found';
    return inspection.list.runPerKey('launch-permission', label, 'unresolved', () => skipped(why));
  }
  const placement = { ...image, subnetId, availabilityZone, securityGroupIds };
  return dryRun(inspection, launch, { index: 0, instanceType, marketType: marketOf(spec), ...placement });
}

async function checkImage({ list, aws }: Inspection, launch: PlannedLaunch): Promise<ResolvedImage | undefined> {
  const { label, cluster, spec, entry } = launch;
  const { ami, instanceType = '', imageLookupFormat, imageLookupOrg, imageLookupBaseOS } = spec;
  const lookup = [ami, instanceType, imageLookupFormat, imageLookupOrg, imageLookupBaseOS, entry.kubernetesVersion];
  const found = await list.runPerKey('image', label, ami?.id ?? lookup, async () => {
    const image = await resolveImage(aws, cluster, spec, entry.kubernetesVersion);
    const { Images = [] } = await aws.clients.ec2.send(new DescribeImagesCommand({ ImageIds: [image.imageId] }));
    const { Name = '', State = 'gone' } = Images[0] ?? {};
    if (State !== 'available') return failed(`${image.imageId} is ${State}. Wait for it, or choose another.`);
    return ok(`${image.imageId} (${Name})`, { image, described: Images[0] ?? {} });
  });
  if (!found) return undefined;

  await list.run('architecture', `${instanceType} with ${found.image.imageId}`, async () => {
    const command = new DescribeInstanceTypesCommand({ InstanceTypes: [instanceType as _InstanceType] });
    const [type] = (await aws.clients.ec2.send(command)).InstanceTypes ?? [];
    const misfit = type ? misfitOf(found.described, type) : `${aws.region} has no such type`;
    return misfit ? failed(`${misfit}. Change one of them.`) : ok(found.described.Architecture ?? 'unknown');
  });
  return found.image;
}

function checkOffering({ list, aws }: Inspection, launch: PlannedLaunch, zone: string | undefined): Promise<undefined> {
  const { instanceType = '' } = launch.spec;
  const subject = zone ? `${instanceType} in ${zone}` : instanceType;
  return list.runPerKey('instance-type', subject, [instanceType, zone, launch.hasAlternatives], async () => {
    const command = new DescribeInstanceTypeOfferingsCommand({
      LocationType: 'availability-zone',
      Filters: [{ Name: 'instance-type', Values: [instanceType] }],
    });
    const { InstanceTypeOfferings = [] } = await aws.clients.ec2.send(command);
    const zones = InstanceTypeOfferings.map(({ Location = '' }) => Location).sort();
    if (zones.length === 0) return failed(`${aws.region} does not offer it. Check its name, or choose another.`);
    if (!zone) return skipped('its zone is not known until its subnet is found');
    if (zones.includes(zone)) return ok('offered');
    const judge = launch.hasAlternatives ? warning : failed;
    return judge(`not offered there. Choose another type, or a subnet in ${zones.join(', ')}.`);
  });
}

export function checkProfile({ list, aws }: Inspection, profile: string): Promise<undefined> {
  const InstanceProfileName = profile.split('/').at(-1) ?? '';
  return list.run('instance-profile', InstanceProfileName, async () => {
    const command = new GetInstanceProfileCommand({ InstanceProfileName });
    const reply = await aws.clients.iam.send(command).catch(ignoring('NoSuchEntityException', 'not-found'));
    if (!reply) return failed(`account ${aws.account} has no such profile. Create it, or correct its name.`);
    const [role] = reply.InstanceProfile?.Roles ?? [];
    return role
      ? ok(`holds ${role.Arn ?? ''}, which the worker must be allowed to pass`)
      : failed('it holds no role. Add one with `aws iam add-role-to-instance-profile`.');
  });
}

export function checkKeyPair({ list, aws }: Inspection, name: string): Promise<undefined> {
  return list.run('key-pair', name, async () =>
    (await aws.clients.ec2.send(new DescribeKeyPairsCommand({ KeyNames: [name] })).catch(ignoring('not-found')))
      ? ok('exists')
      : failed(`there is no such key pair in ${aws.region}. Import it, or set sshKeyName to "" for no key.`),
  );
}

function dryRun(
  { list, aws }: Inspection,
  launch: PlannedLaunch,
  candidate: Candidate,
): Promise<Candidate | undefined> {
  const { label, cluster, entry, spec } = launch;
  const isOverTheLimit = list.count('launch-permission') >= MOST_DRY_RUNS;
  const subject = `${label}, ${candidate.instanceType} in ${candidate.subnetId}`;
  return list.runPerKey('launch-permission', subject, [entry.role, spec, candidate], async () => {
    if (isOverTheLimit) return skipped(`only the first ${MOST_DRY_RUNS} different launches are tried`);
    const request = withDefaults({ cluster, name: entry.name, role: entry.role, spec }, currentWorkflow(), false);
    const attempt = { candidate, token: clientToken(request.incarnation, 0) };
    const parameters = parametersFor(request, { userData: Buffer.alloc(0), warnings: [] }, attempt);
    try {
      await aws.clients.ec2.send(new RunInstancesCommand({ ...parameters, DryRun: true }));
      return failed('the endpoint ignored DryRun, and may have launched an instance. Run `millwright audit`.');
    } catch (error) {
      if (isAws(error, 'DryRunOperation')) return ok('EC2 would allow it', candidate);
      if (!isAws(error, 'denied', 'invalid', 'not-found', 'capacity', 'quota')) throw error;
      const isAboutRole = error.code === 'UnauthorizedOperation' && spec.iamInstanceProfile;
      const aside = isAboutRole ? " If the profile's role has a name of its own, give that command --pass-role." : '';
      return failed(launchFailure(error).message + aside);
    }
  });
}
