import {
  allocateAddress,
  associateAddress,
  describeAddresses,
  disassociateAddress,
  releaseAddress,
} from './ec2/addresses.js';
import {
  describeInstanceAttribute,
  describeNetworkInterfaces,
  forwardAndRefresh,
  modifyInstanceAttribute,
  modifyInstanceMetadataOptions,
  modifyNetworkInterfaceAttribute,
  stopInstances,
} from './ec2/attributes.js';
import { describeInstances } from './ec2/describe.js';
import { allocateHosts, describeHosts, releaseHosts } from './ec2/hosts.js';
import { refuseHiddenIds } from './ec2/lag.js';
import { runInstances } from './ec2/launch.js';
import { forgetLookUps } from './ec2/look-ups.js';
import { describeInstanceStatus, getConsoleOutput } from './ec2/status.js';
import { createTags, deleteTags, readTagged } from './ec2/tags.js';
import { terminateInstances } from './ec2/terminate.js';
import { createSubnet, describeAvailabilityZones, describeSubnets } from './ec2/zones.js';
import { describeImages, getParameter } from './published.js';
import { Refusal, type Reply } from './reply.js';
import {
  changeClassicMembers,
  deregisterTargets,
  describeInstanceHealth,
  describeTargetHealth,
  registerTargets,
} from './targets.js';
import { putBucketPolicy, validate } from './validation.js';
import type { Exchange, Handler } from './world.js';

/** The calls on which moto differs from AWS. Any other is forwarded as it came. */
const HANDLERS: Record<string, Handler> = {
  'ec2:RunInstances': runInstances,
  'ec2:DescribeInstances': describeInstances,
  'ec2:TerminateInstances': terminateInstances,
  'ec2:ModifyInstanceAttribute': modifyInstanceAttribute,
  'ec2:DescribeInstanceAttribute': describeInstanceAttribute,
  'ec2:ModifyInstanceMetadataOptions': modifyInstanceMetadataOptions,
  'ec2:StopInstances': stopInstances,
  'ec2:DescribeInstanceStatus': describeInstanceStatus,
  'ec2:GetConsoleOutput': getConsoleOutput,
  'ec2:ModifyNetworkInterfaceAttribute': modifyNetworkInterfaceAttribute,
  'ec2:DescribeNetworkInterfaces': describeNetworkInterfaces,
  'ec2:CreateTags': createTags,
  'ec2:DeleteTags': deleteTags,
  'ec2:DescribeTags': readTagged,
  'ec2:DescribeVolumes': readTagged,
  'ec2:CreateSubnet': createSubnet,
  'ec2:DescribeSubnets': describeSubnets,
  'ec2:DescribeAvailabilityZones': describeAvailabilityZones,
  'ec2:DescribeImages': describeImages,
  'ec2:DeregisterImage': forgetLookUps,
  'ec2:DeleteSecurityGroup': forgetLookUps,
  'ec2:AllocateAddress': allocateAddress,
  'ec2:DescribeAddresses': describeAddresses,
  'ec2:AssociateAddress': associateAddress,
  'ec2:DisassociateAddress': disassociateAddress,
  'ec2:ReleaseAddress': releaseAddress,
  'ec2:AllocateHosts': allocateHosts,
  'ec2:DescribeHosts': describeHosts,
  'ec2:ReleaseHosts': releaseHosts,
  'elbv2:RegisterTargets': registerTargets,
  'elbv2:DeregisterTargets': deregisterTargets,
  'elbv2:DescribeTargetHealth': describeTargetHealth,
  'elb:DescribeInstanceHealth': describeInstanceHealth,
  'elb:RegisterInstancesWithLoadBalancer': changeClassicMembers,
  'elb:DeregisterInstancesFromLoadBalancer': changeClassicMembers,
  's3:PutBucketPolicy': putBucketPolicy,
  'ssm:GetParameter': getParameter,
};

/** Answers a call as AWS would. */
export async function emulate(exchange: Exchange): Promise<Reply> {
  const { service, action, params, write } = exchange.call;
  validate(exchange.call);
  // ReleaseHosts reports each id's failure inside a successful reply.
  if (service === 'ec2' && action !== 'ReleaseHosts') refuseHiddenIds(exchange);
  // A launch goes on, to have its image, subnet and groups checked first.
  if (params.DryRun === 'true' && action !== 'RunInstances') {
    throw new Refusal('DryRunOperation', 'Request would have succeeded, but DryRun flag is set', 412);
  }
  const handler = HANDLERS[`${service}:${action}`] ?? (service === 'ec2' && write ? forwardAndRefresh : undefined);
  return handler ? handler(exchange) : exchange.forward();
}
