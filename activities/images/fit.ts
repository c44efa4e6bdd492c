import {
  type _InstanceType,
  DescribeImagesCommand,
  DescribeInstanceTypesCommand,
  type Image,
  type InstanceTypeInfo,
} from '@aws-sdk/client-ec2';
import type { MachineEntry } from '../../contract/schemas/requests.js';
import { candidateSpecs } from '../../contract/spec.js';
import { ignoring } from '../aws/errors.js';
import type { Catalog } from './lookup.js';

/** Why the type cannot boot the image. What EC2's descriptions leave out is taken to fit. */
export function misfitOf({ Architecture, BootMode, EnaSupport }: Image, type: InstanceTypeInfo): string | undefined {
  const { ProcessorInfo, SupportedBootModes: modes = [], NetworkInfo } = type;
  const runs: string[] = ProcessorInfo?.SupportedArchitectures ?? [];
  if (Architecture && runs.length > 0 && !runs.includes(Architecture))
    return `the image is for ${Architecture}, and the type runs ${runs.join(' and ')}`;
  if (BootMode && BootMode !== 'uefi-preferred' && modes.length > 0 && !modes.includes(BootMode))
    return `the image boots by ${BootMode}, and the type by ${modes.join(' or ')}`;
  if (EnaSupport === false && NetworkInfo?.EnaSupport === 'required')
    return 'the image has no ENA support, and the type requires it';
  return undefined;
}

/** Judges the spec's type and each fallback's. A lookup chooses its image by the type, so only a named image can misfit. */
export async function misfitRefusals(
  aws: Catalog,
  subject: string,
  entry: Pick<MachineEntry, 'spec' | 'fallbacks'>,
): Promise<string[]> {
  const { id } = entry.spec.ami ?? {};
  if (!id) return [];
  const refusals = candidateSpecs(entry).map(async ({ instanceType = '' }, index) => {
    const misfit = await findMisfit(aws, id, instanceType);
    const path = index === 0 ? 'spec.instanceType' : `fallbacks[${index - 1}].instanceType`;
    return misfit ? `${subject} cannot run ${id} on ${instanceType} (${path}): ${misfit}. Change one of them.` : [];
  });
  return (await Promise.all(refusals)).flat();
}

/** An image or a type that cannot be read is reported by the launch. */
function findMisfit({ lookups, clients: { ec2 } }: Catalog, id: string, name: string): Promise<string | undefined> {
  const unread = ignoring('denied', 'not-found', 'invalid');
  return lookups.get(['misfit', id, name], async () => {
    const [images, types] = await Promise.all([
      ec2.send(new DescribeImagesCommand({ ImageIds: [id] })).catch(unread),
      ec2.send(new DescribeInstanceTypesCommand({ InstanceTypes: [name as _InstanceType] })).catch(unread),
    ]);
    return misfitOf(images?.Images?.[0] ?? {}, types?.InstanceTypes?.[0] ?? {});
  });
}
