import {
  type _InstanceType,
  DescribeImagesCommand,
  DescribeInstanceTypesCommand,
  type Image,
  paginateDescribeImages,
} from '@aws-sdk/client-ec2';
import { GetParameterCommand } from '@aws-sdk/client-ssm';
import { DEFAULT_LOOKUP } from '../../contract/spec.js';
import { RequestError } from '../../contract/core/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import type { Placement } from '../../model/launch.js';
import { collect } from '../aws/batches.js';
import type { Aws } from '../aws/sessions.js';
import { literal } from '../aws/tags.js';
import { blaming } from '../runtime/failures.js';

export type ResolvedImage = Pick<Placement, 'imageId' | 'rootDeviceName' | 'imageDisks' | 'isCapaUbuntu'>;

/** The part of a session that image lookups use. */
export type Catalog = Pick<Aws, 'region' | 'clients' | 'lookups'>;

type Architecture = 'x86_64' | 'arm64';
type EksLookupType = NonNullable<NonNullable<MachineSpec['ami']>['eksLookupType']>;

/** The accounts that publish CAPA's images, now and formerly. */
const CAPA_OWNERS = [DEFAULT_LOOKUP.imageLookupOrg, '258751437250'];
/** CAPA's images with these names have cloud-init's stock datasource. Its newer Ubuntu images have their own. */
const WITH_THE_USUAL_DATASOURCE = /amazon|centos|flatcar|rhel|ubuntu-?(18|20)/i;

const EKS_VARIANTS: Record<EksLookupType, Partial<Record<Architecture, string>>> = {
  AmazonLinux: { x86_64: 'amazon-linux-2', arm64: 'amazon-linux-2-arm64' },
  AmazonLinuxGPU: { x86_64: 'amazon-linux-2-gpu' },
  AmazonLinux2023: { x86_64: 'amazon-linux-2023/x86_64/standard', arm64: 'amazon-linux-2023/arm64/standard' },
  AmazonLinux2023GPU: { x86_64: 'amazon-linux-2023/x86_64/nvidia', arm64: 'amazon-linux-2023/arm64/nvidia' },
};

export async function resolveImage(
  aws: Catalog,
  cluster: Cluster,
  spec: MachineSpec,
  kubernetesVersion = '',
): Promise<ResolvedImage> {
  if (spec.ami?.id) return imageById(aws, spec.ami.id, 'spec.ami.id');
  const architecture = await architectureOf(aws, spec.instanceType ?? '');
  const version = kubernetesVersion.replace(/^v/, '');
  if (spec.ami?.eksLookupType) return eksImage(aws, spec.ami.eksLookupType, architecture, version);

  const setting = (name: keyof typeof DEFAULT_LOOKUP): string => spec[name] ?? cluster[name] ?? DEFAULT_LOOKUP[name];
  const pattern = setting('imageLookupFormat').replace(/\{\{\s*\.(\w+)\s*\}\}/g, (_, field) =>
    literal(field === 'BaseOS' ? setting('imageLookupBaseOS') : version),
  );
  return newestImage(aws, setting('imageLookupOrg'), pattern, architecture);
}

function resolved(image: Image): ResolvedImage {
  const { ImageId = '', RootDeviceName = '/dev/xvda', BlockDeviceMappings = [], OwnerId = '', Name = '' } = image;
  const isCapa = CAPA_OWNERS.includes(OwnerId) || Name.startsWith('capa-ami-');
  return {
    imageId: ImageId,
    rootDeviceName: RootDeviceName,
    imageDisks: BlockDeviceMappings.flatMap(({ DeviceName = '', Ebs }) =>
      Ebs ? [{ deviceName: DeviceName, size: Ebs.VolumeSize, isKept: Ebs.DeleteOnTermination === false }] : [],
    ),
    isCapaUbuntu: isCapa && !WITH_THE_USUAL_DATASOURCE.test(Name),
  };
}

function imageById(aws: Catalog, id: string, path: string): Promise<ResolvedImage> {
  return aws.lookups.get(['image', id, path], async () => {
    const command = new DescribeImagesCommand({ ImageIds: [id] });
    const { Images: [image] = [] } = await aws.clients.ec2.send(command).catch(blaming(path));
    if (!image || image.State === 'deregistered' || image.State === 'disabled')
      throw RequestError.at(path, `image ${id} does not exist in ${aws.region}, or is not shared with you`);
    return resolved(image);
  });
}

export function architectureOf(aws: Catalog, instanceType: string): Promise<Architecture> {
  return aws.lookups.get(['architecture', instanceType], async () => {
    const command = new DescribeInstanceTypesCommand({ InstanceTypes: [instanceType as _InstanceType] });
    const { InstanceTypes: [type] = [] } = await aws.clients.ec2.send(command).catch(blaming('spec.instanceType'));
    const architecture = type?.ProcessorInfo?.SupportedArchitectures?.find(
      (name) => name === 'x86_64' || name === 'arm64',
    );
    if (architecture) return architecture;
    throw RequestError.at('spec.instanceType', `${aws.region} has no x86_64 or arm64 type named ${instanceType}`);
  });
}

function newestImage(aws: Catalog, owner: string, pattern: string, architecture: Architecture): Promise<ResolvedImage> {
  return aws.lookups.get(['newest image', owner, pattern, architecture], async () => {
    const wanted = { name: pattern, architecture, state: 'available', 'virtualization-type': 'hvm' };
    const Filters = Object.entries(wanted).map(([Name, value]) => ({ Name, Values: [value] }));
    const images = await collect(
      paginateDescribeImages({ client: aws.clients.ec2 }, { Owners: [owner], Filters }),
      ({ Images }) => Images,
    ).catch(blaming('spec.imageLookupOrg'));
    const [newest] = images.sort((a, b) => (b.CreationDate ?? '').localeCompare(a.CreationDate ?? ''));
    if (newest) return resolved(newest);
    throw RequestError.at(
      'spec.ami',
      `no ${architecture} image of owner ${owner} in ${aws.region} is named "${pattern}"; set ami.id, or change the lookup`,
    );
  });
}

async function eksImage(
  aws: Catalog,
  type: EksLookupType,
  architecture: Architecture,
  version: string,
): Promise<ResolvedImage> {
  const path = 'spec.ami.eksLookupType';
  const variant = EKS_VARIANTS[type][architecture];
  if (!variant) throw RequestError.at(path, `${type} has no ${architecture} image`);
  const Name = `/aws/service/eks/optimized-ami/${/^\d+\.\d+/.exec(version)?.[0] ?? ''}/${variant}/recommended/image_id`;
  const { Parameter } = await aws.lookups.get(['parameter', Name], () =>
    aws.clients.ssm.send(new GetParameterCommand({ Name })).catch(blaming(path)),
  );
  return imageById(aws, Parameter?.Value ?? '', path);
}
