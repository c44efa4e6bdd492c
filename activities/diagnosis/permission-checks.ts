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
import { type CheckResult, explain, failed, type Inspection, ok, skipped, warning } from './checklist.js';
import type { PlannedLaunch } from './planned-launches.js';

const DryRun = true;

/** Turns EC2's answers to dry runs into a result. `judge` says how bad a denial is, and `loss` what it costs. */
async function judgeDryRuns(
  calls: Promise<unknown>[],
  what: string,
  judge: typeof failed,
  loss: string,
): Promise<CheckResult> {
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
    list.run('read-permission', 'look-ups', () =>
      judgeDryRuns(lookUps(), 'describe instances and what they use', failed, 'creates would fail'),
    ),
    list.run('read-permission', 'status checks', () =>
      judgeDryRuns(
        [ec2.send(new DescribeInstanceStatusCommand({ DryRun }))],
        'read them',
        warning,
        'rollouts and healing would not see whether an instance is well',
      ),
    ),
  ]);
}

export function checkAddressPermission(
  { list, aws }: Inspection,
  { cluster, entry, spec }: PlannedLaunch,
): Promise<undefined> {
  const { publicIpv4Pool: PublicIpv4Pool } = spec.elasticIpPool ?? {};
  const Tags = toTagList({ ...descriptiveTags(cluster, entry), ...ownerTags(cluster.name, entry.name, 'dry-run') });
  const command = new AllocateAddressCommand({
    DryRun,
    Domain: 'vpc',
    PublicIpv4Pool,
    TagSpecifications: [{ ResourceType: 'elastic-ip', Tags }],
  });
  return list.run('address-permission', PublicIpv4Pool ?? "Amazon's pool", () =>
    judgeDryRuns([aws.clients.ec2.send(command)], 'allocate an Elastic IP', failed, 'creates would fail'),
  );
}

/** Checks the calls on an existing instance. A policy with tag conditions allows them only on one of the cluster's. */
export async function checkInstancePermissions(
  { list, aws }: Inspection,
  instance: InstanceView | undefined,
): Promise<void> {
  if (!instance) {
    const why = 'EC2 answers only for an instance that exists, and none of the cluster was found. Try with launch.';
    const names = ['terminate-permission', 'update-permission', 'diagnosis-permission'] as const;
    for (const name of names) list.skip(name, why);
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
    list.run('terminate-permission', id, () =>
      judgeDryRuns(
        [ec2.send(new TerminateInstancesCommand({ DryRun, InstanceIds: [id] }))],
        'terminate it',
        failed,
        'deletes, rollbacks and rollouts would leave instances running',
      ),
    ),
    list.run('update-permission', id, () =>
      judgeDryRuns(updates(), 'change its tags, groups and metadata options', warning, 'updates in place would fail'),
    ),
    list.run('diagnosis-permission', id, () =>
      judgeDryRuns(
        [ec2.send(new GetConsoleOutputCommand({ DryRun, InstanceId: id }))],
        'read its console',
        warning,
        '`millwright describe` would not see how a boot went',
      ),
    ),
  ]);
}
