import * as ec2 from '@aws-sdk/client-ec2';
import * as elb from '@aws-sdk/client-elastic-load-balancing';
import * as elbv2 from '@aws-sdk/client-elastic-load-balancing-v2';
import * as iam from '@aws-sdk/client-iam';
import * as s3 from '@aws-sdk/client-s3';
import * as secretsmanager from '@aws-sdk/client-secrets-manager';
import * as ssm from '@aws-sdk/client-ssm';
import * as sts from '@aws-sdk/client-sts';
import { closest } from 'fastest-levenshtein';

/** Every operation of the services that the proxy stands before, as `service:Operation`. */
const ACTIONS = Object.entries({ ec2, elb, elbv2, iam, s3, secretsmanager, ssm, sts }).flatMap(([service, sdk]) =>
  Object.keys(sdk).flatMap((name) =>
    /^[A-Z]\w*Command$/.test(name) ? `${service}:${name.replace(/Command$/, '')}` : [],
  ),
);

/** A fault that can strike nothing would let a test pass without it. */
export function refuseUnknownAction(calls: string, matches: (action: string) => boolean): void {
  if (ACTIONS.some(matches)) return;
  throw new Error(
    `"${calls}" matches no AWS call. It must read service:Operation, such as ${closest(calls, ACTIONS)}.`,
  );
}
