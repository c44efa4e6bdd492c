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
  StopInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { descriptiveTags } from '../../contract/core/ec2.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { InstanceView } from '../../model/instance.js';
import { ownerTags, TAG } from '../../model/tags.js';
import { type AwsError, ignoring, isAws } from '../aws/errors.js';
import { toTagList } from '../aws/tags.js';
import { type Checklist, type CheckName, explain, failed, type Inspection, ok, skipped, warning } from './checklist.js';
import type { PlannedLaunch } from './planned-launches.js';

const DryRun = true;

interface Permission {
  dryRuns: () => Promise<unknown>[];
  /** What the worker may do if EC2 allows every dry run. */
  may: string;
  /** How bad a denial is, and what it would cost. */
  onDenial: [judge: typeof failed, loss: string];
}

function checkPermission(list: Checklist, name: CheckName, subject: string, permission: Permission): Promise<void> {
  const [judge, loss] = permission.onDenial;
  return list.run(name, subject, async () => {
    const results = await Promise.allSettled(
      permission.dryRuns().map((call) => call.catch(ignoring('DryRunOperation'))),
    );
    const errors = results.flatMap((result) => (result.status === 'rejected' ? [result.reason as AwsError] : []));
    const denials = errors.filter((error) => isAws(error, 'denied'));
    const [denial] = denials;
    if (denial)
      return judge(`${loss}, for want of ${denials.map(({ action }) => action).join(', ')}. ${explain(denial)}`);
    const [other] = errors;
    if (other?.isTransient) throw other;
    return other ? skipped(`EC2 did not say: ${other.message}`) : ok(`may ${permission.may}`);
  });
}

export async function checkReads({ list, aws }: Inspection): Promise<void> {
  const { ec2 } = aws.clients;
  await Promise.all([
    checkPermission(list, 'read-permission', 'look-ups', {
      dryRuns: () => [
        ec2.send(new DescribeImagesCommand({ DryRun, Owners: ['self'] })),
        ec2.send(new DescribeInstancesCommand({ DryRun })),
        ec2.send(new DescribeNetworkInterfacesCommand({ DryRun })),
        ec2.send(new DescribeSecurityGroupsCommand({ DryRun })),
        ec2.send(new DescribeSubnetsCommand({ DryRun })),
      ],
      may: 'describe instances and what they use',
      onDenial: [failed, 'creates would fail'],
    }),
    checkPermission(list, 'read-permission', 'status checks', {
      dryRuns: () => [ec2.send(new DescribeInstanceStatusCommand({ DryRun }))],
      may: 'read them',
      onDenial: [warning, 'rollouts and healing would not see whether an instance is well'],
    }),
  ]);
}

export function checkAddressPermission({ list, aws }: Inspection, launch: PlannedLaunch): Promise<void> {
  const { cluster, entry, spec } = launch;
  const { publicIpv4Pool: PublicIpv4Pool } = spec.elasticIpPool ?? {};
  const Tags = toTagList({ ...descriptiveTags(cluster, entry), ...ownerTags(cluster.name, entry.name, 'dry-run') });
  const command = new AllocateAddressCommand({
    DryRun,
    Domain: 'vpc',
    PublicIpv4Pool,
    TagSpecifications: [{ ResourceType: 'elastic-ip', Tags }],
  });
  return checkPermission(list, 'address-permission', PublicIpv4Pool ?? "Amazon's pool", {
    dryRuns: () => [aws.clients.ec2.send(command)],
    may: 'allocate an Elastic IP',
    onDenial: [failed, 'creates would fail'],
  });
}

/** Checks the calls on an existing instance. A policy with tag conditions allows them only on one of the cluster's. */
export async function checkInstancePermissions(
  { list, aws }: Inspection,
  { snapshots }: Cluster,
  instance: InstanceView | undefined,
): Promise<void> {
  if (!instance) {
    const why = 'EC2 answers only for an instance that exists, and none of the cluster was found. Try with launch.';
    const names = ['terminate-permission', 'update-permission', 'diagnosis-permission'] as const;
    for (const name of names) list.skip(name, why);
    if (snapshots) list.skip('stop-permission', why);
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
    checkPermission(list, 'terminate-permission', id, {
      dryRuns: () => [ec2.send(new TerminateInstancesCommand({ DryRun, InstanceIds: [id] }))],
      may: 'terminate it',
      onDenial: [failed, 'deletes, rollbacks and rollouts would leave instances running'],
    }),
    snapshots &&
      checkPermission(list, 'stop-permission', id, {
        dryRuns: () => [ec2.send(new StopInstancesCommand({ DryRun, InstanceIds: [id] }))],
        may: 'stop it',
        onDenial: [failed, 'a restore could not stop the old masters'],
      }),
    checkPermission(list, 'update-permission', id, {
      dryRuns: updates,
      may: 'change its tags, groups and metadata options',
      onDenial: [warning, 'updates in place would fail'],
    }),
    checkPermission(list, 'diagnosis-permission', id, {
      dryRuns: () => [ec2.send(new GetConsoleOutputCommand({ DryRun, InstanceId: id }))],
      may: 'read its console',
      onDenial: [warning, '`millwright describe` would not see how a boot went'],
    }),
  ]);
}
