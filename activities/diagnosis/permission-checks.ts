import {
  AllocateAddressCommand,
  CreateTagsCommand,
  DeleteTagsCommand,
  DescribeImagesCommand,
  DescribeInstancesCommand,
  DescribeInstanceStatusCommand,
  DescribeNetworkInterfacesCommand,
  DescribeSecurityGroupsCommand,
  DescribeSubnetsCommand,
  GetConsoleOutputCommand,
  ModifyInstanceMetadataOptionsCommand,
  ModifyNetworkInterfaceAttributeCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { descriptiveTags } from '../../contract/tags.js';
import type { InstanceView } from '../../model/instance.js';
import { ownerTags, TAG } from '../../model/tags.js';
import { type AwsError, ignoring, isAws } from '../aws/errors.js';
import { toTagList } from '../aws/tags.js';
import { explain, failed, type Inspection, ok, skipped, type Verdict, warning } from './checklist.js';
import type { Need } from './planned-launches.js';

const DryRun = true;

/** What EC2 says of these dry runs. `judge` and `loss` say how bad a denial is, and why. */
async function allowed(calls: Promise<unknown>[], what: string, judge: typeof failed, loss: string): Promise<Verdict> {
  const results = await Promise.allSettled(calls.map((call) => call.catch(ignoring('DryRunOperation'))));
  const errors = results.flatMap((result) => (result.status === 'rejected' ? [result.reason as AwsError] : []));
  const denials = errors.filter((error) => isAws(error, 'denied'));
  const [denial] = denials;
  if (denial)
    return judge(`${loss}, for want of ${denials.map(({ action }) => action).join(', ')}. ${explain(denial)}`);
  const [other] = errors;
  if (other?.mayPass) throw other;
  return other ? skipped(`EC2 did not say: ${other.message}`) : ok(`may ${what}`);
}

export async function checkReads({ list, aws }: Inspection): Promise<void> {
  const { ec2 } = aws.clients;
  const lookUps = (): Promise<unknown>[] => [
    ec2.send(new DescribeImagesCommand({ DryRun, Owners: ['self'] })),
    ec2.send(new DescribeInstancesCommand({ DryRun })),
    ec2.send(new DescribeNetworkInterfacesCommand({ DryRun })),
    ec2.send(new DescribeSecurityGroupsCommand({ DryRun })),
    ec2.send(new DescribeSubnetsCommand({ DryRun })),
  ];
  await Promise.all([
    list.check('read-permission', 'look-ups', () =>
      allowed(lookUps(), 'describe instances and what they use', failed, 'creates would fail'),
    ),
    list.check('read-permission', 'status checks', () =>
      allowed(
        [ec2.send(new DescribeInstanceStatusCommand({ DryRun }))],
        'read them',
        warning,
        'rollouts and healing would not see whether an instance is well',
      ),
    ),
  ]);
}

export function checkAddressPermission({ list, aws }: Inspection, { cluster, entry, spec }: Need): Promise<undefined> {
  const { publicIpv4Pool: PublicIpv4Pool } = spec.elasticIpPool ?? {};
  const Tags = toTagList({ ...descriptiveTags(cluster, entry), ...ownerTags(cluster.name, entry.name, 'dry-run') });
  const command = new AllocateAddressCommand({
    DryRun,
    Domain: 'vpc',
    PublicIpv4Pool,
    TagSpecifications: [{ ResourceType: 'elastic-ip', Tags }],
  });
  return list.check('address-permission', PublicIpv4Pool ?? "Amazon's pool", () =>
    allowed([aws.clients.ec2.send(command)], 'allocate an Elastic IP', failed, 'creates would fail'),
  );
}

/** A policy that goes by tags answers only for an instance that has them, so these need one of the cluster's. */
export async function checkCallsOn({ list, aws }: Inspection, instance: InstanceView | undefined): Promise<void> {
  if (!instance) {
    const why = 'EC2 answers only for an instance that exists, and none of the cluster was found. Try with launch.';
    const names = ['terminate-permission', 'update-permission', 'diagnosis-permission'] as const;
    await Promise.all(names.map((name) => list.check(name, '', () => skipped(why))));
    return;
  }

  const { ec2 } = aws.clients;
  const { id, tags, volumeIds, interfaces, securityGroupIds: Groups, metadataOptions } = instance;
  // Interfaces that were there before the instance are not the engine's to change.
  const made = interfaces.filter(({ outlivesInstance }) => !outlivesInstance).slice(0, 1);
  const Resources = [id, ...volumeIds.slice(0, 1), ...made.map((one) => one.id)];
  const Tags = [{ Key: TAG.cluster, Value: tags[TAG.cluster] }];
  const updates = (): Promise<unknown>[] => [
    ec2.send(new CreateTagsCommand({ DryRun, Resources, Tags })),
    ec2.send(new DeleteTagsCommand({ DryRun, Resources, Tags: [{ Key: 'millwright/absent' }] })),
    ec2.send(
      new ModifyInstanceMetadataOptionsCommand({ DryRun, InstanceId: id, HttpTokens: metadataOptions.httpTokens }),
    ),
    ...made.map((one) =>
      ec2.send(new ModifyNetworkInterfaceAttributeCommand({ DryRun, NetworkInterfaceId: one.id, Groups })),
    ),
  ];
  await Promise.all([
    list.check('terminate-permission', id, () =>
      allowed(
        [ec2.send(new TerminateInstancesCommand({ DryRun, InstanceIds: [id] }))],
        'terminate it',
        failed,
        'deletes, rollbacks and rollouts would leave instances running',
      ),
    ),
    list.check('update-permission', id, () =>
      allowed(updates(), 'change its tags, groups and metadata options', warning, 'updates in place would fail'),
    ),
    list.check('diagnosis-permission', id, () =>
      allowed(
        [ec2.send(new GetConsoleOutputCommand({ DryRun, InstanceId: id }))],
        'read its console',
        warning,
        '`millwright describe` would not see how a boot went',
      ),
    ),
  ]);
}
