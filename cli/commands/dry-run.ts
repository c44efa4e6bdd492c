import { ApplicationFailure } from '@temporalio/common';
import pLimit from 'p-limit';
import { translateError } from '../../client/calls.js';
import { type Cluster, type InputOf, type MachineInput, ManifestError, sealBootstrap } from '../../client/index.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { type Problem, RequestError } from '../../contract/core/failures.js';
import { memberEntry } from '../../contract/core/pools.js';
import { withoutSealedParts } from '../../contract/sealed-parts.js';
import { inBatch } from '../../contract/validation/index.js';
import { generateKey } from '../../sealing/keys.js';
import { dryRun as planMachine } from '../../worker/index.js';
import type { Flags } from '../flags.js';
import { report } from '../output/results.js';
import { say, tableOf, warn } from '../output/terminal.js';

type Plan = Awaited<ReturnType<typeof planMachine>>;

const MACHINES_AT_ONCE = 2;

/** Resolves each machine, and one member of each pool, in this process, with the caller's own AWS credentials. */
export async function dryRun(
  manifests: LoadedManifests,
  { cluster, machines = [], pools = [] }: InputOf<'applyCluster'>,
  flags: Flags,
): Promise<void> {
  // The SDK's notice about Node versions is for whoever deploys a worker, and the worker gives it.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  // A request can carry bytes only when they are sealed. This request stays in the process, so any key will do.
  process.env.MILLWRIGHT_SEAL_KEYS ||= generateKey();
  const entries = [
    ...machines.map((machine, index) => ({ machine, index, list: 'machines' })),
    ...pools.map(({ bootstrap, ...pool }, index) => ({
      machine: { ...memberEntry(pool), bootstrap },
      index,
      list: 'pools',
    })),
  ];
  const problems: Problem[] = [];
  const limit = pLimit(MACHINES_AT_ONCE);

  const outcomes = entries.map(({ machine, index, list }) =>
    limit(plan, withoutSealedParts(cluster), machine).catch((error: unknown) => {
      const found = problemsIn(error);
      if (found.length === 0) {
        limit.clearQueue();
        throw translateError(error);
      }
      problems.push(...found.map((problem) => inBatch(problem, index, true, list)));
      return [];
    }),
  );
  const plans = (await Promise.all(outcomes)).flat();
  if (problems.length > 0) throw new ManifestError(manifests.locate(problems));

  warn(plans.flatMap(({ name, warnings }) => warnings.map((warning) => `${name}: ${warning}`)));
  const header = ['NAME', 'STORE', 'TYPE', 'MARKET', 'IMAGE', 'SUBNET', 'ZONE', 'GROUPS'];
  report({ machines: plans }, flags, () => tableOf(header, plans.flatMap(rowsOf)));
  say('This was a dry run: nothing was changed.');
}

async function plan(cluster: Cluster, { bootstrap, joinBootstrap, ...machine }: MachineInput): Promise<Plan> {
  return planMachine({ cluster, ...machine, bootstrap: bootstrap && (await sealBootstrap(bootstrap)) });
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
