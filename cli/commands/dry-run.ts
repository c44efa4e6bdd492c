import { ApplicationFailure } from '@temporalio/common';
import pLimit from 'p-limit';
import { checkPayload } from '../../bootstrap/payload.js';
import { type Cluster, type MachineInput, ManifestError } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { translateError } from '../../client/translate.js';
import { type Problem, RequestError } from '../../contract/failures.js';
import { inBatch } from '../../contract/validation/index.js';
import { dryRun as planMachine } from '../../worker/index.js';
import type { OutputFlags } from '../flags.js';
import { tableOf } from '../output/results.js';
import { print, printJson, say, warn } from '../output/terminal.js';

type Plan = Awaited<ReturnType<typeof planMachine>>;

const MACHINES_AT_ONCE = 2;

/** Resolves each machine in this process, with the caller's own AWS credentials. */
export async function dryRun(manifests: LoadedManifests, { json }: OutputFlags): Promise<void> {
  // The SDK's notice about Node versions is for whoever deploys a worker, and the worker gives it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const { cluster, machines } = manifests.createRequest();
  const problems: Problem[] = [];
  const limit = pLimit(MACHINES_AT_ONCE);

  const outcomes = machines.map((machine, index) =>
    limit(plan, cluster, machine).catch((error: unknown) => {
      const found = problemsIn(error);
      if (found.length === 0) {
        limit.clearQueue();
        throw translateError(error);
      }
      problems.push(...found.map((problem) => inBatch(problem, index, true)));
      return [];
    }),
  );
  const plans = (await Promise.all(outcomes)).flat();
  if (problems.length > 0) throw new ManifestError(manifests.locate(problems));

  warn(plans.flatMap(({ name, warnings }) => warnings.map((warning) => `${name}: ${warning}`)));
  if (json) printJson({ machines: plans });
  else print(tableOf(['NAME', 'STORE', 'TYPE', 'MARKET', 'IMAGE', 'SUBNET', 'ZONE', 'GROUPS'], plans.flatMap(rowsOf)));
  say('This was a dry run: nothing was changed.');
}

async function plan(cluster: Cluster, { bootstrap, ...machine }: MachineInput): Promise<Plan> {
  if (!bootstrap) return planMachine({ cluster, ...machine });
  // The data may be gzip or UTF-16, and a request holds only text.
  const payload = bootstrap.text ? checkPayload(bootstrap.format, Buffer.from(bootstrap.text)) : undefined;
  const planned = await planMachine({
    cluster,
    ...machine,
    bootstrap: { ...bootstrap, text: payload?.data.toString() },
  });
  return { ...planned, warnings: [...new Set([...(payload?.warnings ?? []), ...planned.warnings])] };
}

function problemsIn(error: unknown): Problem[] {
  if (error instanceof RequestError) return error.problems;
  const isInvalid = error instanceof ApplicationFailure && error.type === 'InvalidRequest';
  return (isInvalid && (error.details?.[0] as { problems?: Problem[] } | undefined)?.problems) || [];
}

function rowsOf({ name, store, adopts, candidates }: Plan): string[][] {
  if (adopts) return [[name, `none: adopts ${adopts}`]];
  return candidates.map(
    ({ instanceType, marketType, imageId, subnetId, availabilityZone, securityGroupIds }, index) => [
      ...(index === 0 ? [name, store] : [`  fallback ${index}`, '']),
      ...[instanceType, marketType, imageId, subnetId, availabilityZone, securityGroupIds.join(',')],
    ],
  );
}
