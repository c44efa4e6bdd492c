import { allocateAddress, associateAddress, describeAddresses, releaseAddress } from './ec2/addresses.js';
import { describeInstances } from './ec2/describe.js';
import { allocateHosts, describeHosts, releaseHosts } from './ec2/hosts.js';
import { refuseHiddenIds } from './ec2/lag.js';
import { forgetLookUps, runInstances } from './ec2/launch.js';
import { changeTags, readInterfaceTags } from './ec2/tags.js';
import { modifyInstanceAttribute, terminateInstances } from './ec2/terminate.js';
import { describeImages, getParameter } from './published.js';
import { Refusal, type Reply } from './reply.js';
import { changeClassicMembers, deregisterTargets, registerTargets } from './targets.js';
import { validate } from './validation.js';
import type { Exchange, Handler } from './world.js';

/** The calls on which moto differs from AWS. Any other is forwarded as it came. */
const HANDLERS: Record<string, Handler> = {
  'ec2:RunInstances': runInstances,
  'ec2:DescribeInstances': describeInstances,
  'ec2:TerminateInstances': terminateInstances,
  'ec2:ModifyInstanceAttribute': modifyInstanceAttribute,
  'ec2:CreateTags': changeTags,
  'ec2:DeleteTags': changeTags,
  'ec2:DescribeTags': readInterfaceTags,
  'ec2:DescribeNetworkInterfaces': readInterfaceTags,
  'ec2:DescribeImages': describeImages,
  'ec2:DeregisterImage': forgetLookUps,
  'ec2:DeleteSecurityGroup': forgetLookUps,
  'ec2:AllocateAddress': allocateAddress,
  'ec2:DescribeAddresses': describeAddresses,
  'ec2:AssociateAddress': associateAddress,
  'ec2:ReleaseAddress': releaseAddress,
  'ec2:AllocateHosts': allocateHosts,
  'ec2:DescribeHosts': describeHosts,
  'ec2:ReleaseHosts': releaseHosts,
  'elbv2:RegisterTargets': registerTargets,
  'elbv2:DeregisterTargets': deregisterTargets,
  'elb:RegisterInstancesWithLoadBalancer': changeClassicMembers,
  'elb:DeregisterInstancesFromLoadBalancer': changeClassicMembers,
  'ssm:GetParameter': getParameter,
};

/** Answers a call as AWS would. */
export async function emulate(exchange: Exchange): Promise<Reply> {
  const { service, action, params } = exchange.call;
  validate(exchange.call);
  // ReleaseHosts reports each id's failure inside a successful reply.
  if (service === 'ec2' && action !== 'ReleaseHosts') refuseHiddenIds(exchange);
  // A launch goes on, to have its image, subnet and groups checked first.
  if (params.DryRun === 'true' && action !== 'RunInstances') {
    throw new Refusal('DryRunOperation', 'Request would have succeeded, but DryRun flag is set', 412);
  }
  return HANDLERS[`${service}:${action}`]?.(exchange) ?? exchange.forward();
}
