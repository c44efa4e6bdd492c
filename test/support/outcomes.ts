import type { Rig } from './rig.js';

/** A report as `kind outcome` lines. */
export const outcomesOf = ({ resources }) => resources.map(({ kind, outcome }) => `${kind} ${outcome}`);

/** Every instance ever launched for the cluster, terminated or not. */
export const launchesOf = ({ proxy }: Rig, cluster) =>
  proxy.launches.filter(({ tags }) => tags['millwright/cluster'] === cluster.name);

export const recordOf = ({ temporal, account }: Rig, cluster, name = 'm0') =>
  temporal.workflow.getHandle(`millwright/machine/${account}/${cluster.region}/${cluster.name}/${name}`);

/** Makes S3 itself refuse, as an account's policy would. */
export async function denyOnBucket({ aws }: Rig, Bucket: string, Action: string[]) {
  const Resource = [`arn:aws:s3:::${Bucket}`, `arn:aws:s3:::${Bucket}/*`];
  const Statement = [{ Effect: 'Deny', Principal: '*', Action, Resource }];
  await aws.s3.putBucketPolicy({ Bucket, Policy: JSON.stringify({ Version: '2012-10-17', Statement }) });
}
