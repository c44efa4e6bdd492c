import { Refusal } from './reply.js';
import type { Handler } from './world.js';

/** moto takes any principal. */
export const putBucketPolicy: Handler = ({ body, world, forward }) => {
  const roles = [...body.toString().matchAll(/"arn:[\w-]+:iam::\d+:role\/([^"]+)"/g)].map(([, name]) => name);
  if (world.behaviour.missingRoles.some((role) => roles.includes(role))) {
    throw new Refusal('MalformedPolicy', 'Invalid principal in policy');
  }
  return forward();
};
