import * as addresses from './ec2/addresses.js';
import * as attributes from './ec2/attributes.js';
import { describeInstances } from './ec2/describe.js';
import { allocateHosts, describeHosts, releaseHosts } from './ec2/hosts.js';
import { refuseHiddenIds } from './ec2/lag.js';
import { runInstances } from './ec2/launch.js';
import { forgetLookUps } from './ec2/look-ups.js';
import { startInstances, stopInstances } from './ec2/power.js';
import { describeSpotInstanceRequests } from './ec2/spot.js';
import { describeInstanceStatus, getConsoleOutput } from './ec2/status.js';
import { createTags, deleteTags, readTagged } from './ec2/tags.js';
import { terminateInstances } from './ec2/terminate.js';
import { createSubnet, describeAvailabilityZones, describeSubnets } from './ec2/zones.js';
import { describeImages, getParameter } from './published.js';
import { Refusal, type Reply } from './reply.js';
import * as targets from './targets.js';
import { validate } from './validation.js';
import type { Exchange, Handler } from './world.js';

/** The calls on which moto differs from AWS. Any other is forwarded as it came. */
const HANDLERS: Record<string, Handler> = {
  'ec2:RunInstances': runInstances,
  'ec2:DescribeInstances': describeInstances,
  'ec2:TerminateInstances': terminateInstances,
  'ec2:ModifyInstanceAttribute': attributes.modifyInstanceAttribute,
  'ec2:DescribeInstanceAttribute': attributes.describeInstanceAttribute,
  'ec2:ModifyInstanceMetadataOptions': attributes.modifyInstanceMetadataOptions,
  'ec2:StartInstances': startInstances,
  'ec2:StopInstances': stopInstances,
  'ec2:DescribeInstanceStatus': describeInstanceStatus,
  'ec2:DescribeSpotInstanceRequests': describeSpotInstanceRequests,
  'ec2:GetConsoleOutput': getConsoleOutput,
  'ec2:ModifyNetworkInterfaceAttribute': attributes.modifyNetworkInterfaceAttribute,
  'ec2:DescribeNetworkInterfaces': attributes.describeNetworkInterfaces,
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
  'ec2:AllocateAddress': addresses.allocateAddress,
  'ec2:DescribeAddresses': addresses.describeAddresses,
  'ec2:AssociateAddress': addresses.associateAddress,
  'ec2:DisassociateAddress': addresses.disassociateAddress,
  'ec2:ReleaseAddress': addresses.releaseAddress,
  'ec2:AllocateHosts': allocateHosts,
  'ec2:DescribeHosts': describeHosts,
  'ec2:ReleaseHosts': releaseHosts,
  'elbv2:RegisterTargets': targets.registerTargets,
  'elbv2:DeregisterTargets': targets.deregisterTargets,
  'elbv2:DescribeTargetHealth': targets.describeTargetHealth,
  'elb:DescribeInstanceHealth': targets.describeInstanceHealth,
  'elb:RegisterInstancesWithLoadBalancer': targets.changeClassicMembers,
  'elb:DeregisterInstancesFromLoadBalancer': targets.changeClassicMembers,
  'ssm:GetParameter': getParameter,
};

/** Answers a call as AWS would. */
export async function emulate(exchange: Exchange): Promise<Reply> {
  const { service, action, params, write } = exchange.call;
  validate(exchange);
  // ReleaseHosts reports each id's failure inside a successful reply.
  if (service === 'ec2' && action !== 'ReleaseHosts') refuseHiddenIds(exchange);
  // A dry run of a launch continues, so that its image, subnet and groups are checked first.
  if (params.DryRun === 'true' && action !== 'RunInstances') {
    throw new Refusal('DryRunOperation', 'Request would have succeeded, but DryRun flag is set', 412);
  }
  const handler = HANDLERS[`${service}:${action}`];
  if (handler) return handler(exchange);
  return service === 'ec2' && write ? attributes.forwardAndRefresh(exchange) : exchange.forward();
}
