import { writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { translating } from '../client/calls.js';
import type { InputOf } from '../client/inputs.js';
import { MAX_FILE_BYTES } from '../client/manifests/limits.js';
import { fileText, readAtMost } from '../client/manifests/sources.js';
import { prepareRequest } from '../client/prepare.js';
import { describeProblems } from '../contract/core/failures.js';
import { HOOK_NAMES } from '../contract/core/workflows.js';
import { type Desired, requestSchemas } from '../contract/schemas/requests.js';
import { resultSchemas } from '../contract/schemas/results.js';
import { schemaProblems } from '../contract/validation/parse.js';
import { messageOf, usageError } from './exit.js';
import type { Flags } from './flags.js';
import { hooksServed } from './hooks.js';
import type { Results } from './output/results.js';

/** What a reviewer reads. A file of 0.3.0 has none of it. */
const review = resultSchemas.planCluster
  .pick({ account: true, changes: true, omissions: true, warnings: true, refusals: true })
  .partial();

/** A stored format: later releases must read each version that there has been. */
const savedPlan = z.object({
  millwrightPlan: z.literal(1, 'must be 1, which is the only version that this release reads'),
  ...review.shape,
  /** The hooks that the plan assumed its apply would serve. */
  servedHooks: z.array(z.enum(HOOK_NAMES)),
  /** Sealed, and with the ids of the plan's changes as `approved`. */
  request: requestSchemas.applyCluster.required({ approved: true }),
});

type SavedPlan = z.infer<typeof savedPlan>;

export async function savePlan(
  file: string,
  request: InputOf<'applyCluster'>,
  planned: Results,
  flags: Flags,
): Promise<void> {
  const sealed = await translating(() => prepareRequest('applyCluster', request, process.env.MILLWRIGHT_SEAL_KEYS));
  const saved = { millwrightPlan: 1, ...review.parse(planned), servedHooks: hooksServed(flags), request: sealed };
  await writeFile(file, `${JSON.stringify(saved, null, 2)}\n`, { mode: 0o600 }).catch((error: unknown) => {
    throw usageError(`The plan cannot be saved: ${messageOf(error)}`);
  });
}

/** The flags that may go with `--plan`, since they change nothing that was reviewed. */
const ALLOWED_WITH_PLAN = [
  ...['plan', 'yes', 'allowReplace', 'key', 'by', 'reason', 'json', 'output', 'wait', 'timeout'],
  ...['kubeconfig', 'hookTimeout', ...HOOK_NAMES],
];

/** The request that a saved plan holds. Fails if `flags` would make the apply other than what was planned. */
export async function readPlan(file: string, flags: Flags): Promise<Desired> {
  const extra = flagBesides(ALLOWED_WITH_PLAN, flags);
  if (extra) throw usageError(`--plan cannot go with ${extra}: a saved plan is applied as it is.`);

  const { servedHooks, request } = await openPlan(file);
  const unserved = servedHooks.filter((name) => !hooksServed(flags).includes(name));
  if (unserved.length === 0) return request;
  throw usageError(`${file} was planned with ${unserved.join(', ')}. Give the same hook flags, or --kubeconfig.`);
}

/** The plan as it was shown when it was saved, and its cluster. */
export async function reviewOf(file: string, flags: Flags): Promise<Results & Pick<Desired, 'cluster'>> {
  const extra = flagBesides(['show', 'exitCode', 'json', 'output', 'wait'], flags);
  if (extra) throw usageError(`--show cannot go with ${extra}: a saved plan is shown as it is.`);

  const saved = await openPlan(file);
  if (saved.changes) return { ...review.parse(saved), cluster: saved.request.cluster };
  throw usageError(
    `${file} holds only the ids of its changes, as 0.3.0 saved them. It still applies. To review it, plan again.`,
  );
}

function flagBesides(allowed: string[], flags: Flags): string | undefined {
  const [extra] = Object.entries(flags).find(([name, value]) => value !== undefined && !allowed.includes(name)) ?? [];
  return extra && `--${extra.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

async function openPlan(file: string): Promise<SavedPlan> {
  const text = fileText(file, await readAtMost(file, MAX_FILE_BYTES));
  const refusal = (why: string): Error => usageError(`${file} is not a plan that plan --out saved: ${why}`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message would quote the file, which may be bootstrap data.
    throw refusal('it is not JSON');
  }
  const problems = schemaProblems(savedPlan, value);
  if (problems.length > 0) throw refusal(describeProblems(problems.slice(0, 1)));
  return value as SavedPlan;
}
