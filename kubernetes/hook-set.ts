import type { HookContext } from '../client/hooks.js';
import type { HookName } from '../contract/core/workflows.js';
import type { HookInput, HookResult } from '../contract/schemas/results.js';
import type { KeyRing } from '../sealing/keys.js';
import { seal, unseal } from '../sealing/seal.js';
import { type Access, type Adapter, refusal } from './adapter.js';
import { drainByDeadline } from './drain.js';
import { afterCreate, afterDelete, afterKeep, beforeDelete, beforeLaunch } from './hooks.js';
import type { ClusterConfiguration } from './kubeadm.js';
import { isMaster } from './nodes.js';
import { RunningHooks } from './running-hooks.js';

export type HookSet = Record<HookName, (input: HookInput, context: HookContext) => Promise<unknown>>;

/** The five hooks for one cluster, as the command line, the library and the worker all serve them. */
export function hookSetFor(access: Access, keys: KeyRing): HookSet {
  const adapterFor = (context: HookContext): Adapter => ({ ...context, ...access });
  const running = new RunningHooks();
  const askedVersions = new Map<string, string | undefined>();

  async function open(sealed: string | undefined): Promise<Buffer | undefined> {
    const lacksKey = (): Promise<never> =>
      Promise.reject(refusal("the adapter's MILLWRIGHT_SEAL_KEYS lacks the key that the worker seals with"));
    return sealed ? unseal(sealed, keys).catch(lacksKey) : undefined;
  }

  async function prepareLaunch({ launch, machines }: HookInput, context: HookContext): Promise<HookResult> {
    if (!launch) throw refusal('beforeLaunch was called with no launch');
    askedVersions.set(launch.name, launch.kubernetesVersion);
    const { format, ttl, sealed } = launch.bootstrap;
    const [data, wanted] = await Promise.all([open(sealed), open(launch.clusterConfiguration)]);
    const configuration = wanted && (JSON.parse(wanted.toString()) as ClusterConfiguration);
    const text = await beforeLaunch(adapterFor(context), { ...launch, data, configuration }, machines);
    return text ? { bootstrap: { format, ttl, sealed: await seal(Buffer.from(text), keys) } } : {};
  }

  /** The drain of a node with a deadline waits for nothing else, and no `afterKeep` stops it. A master must wait for etcd. */
  async function prepareRemoval(input: HookInput, context: HookContext): Promise<void> {
    const doomed = input.machines.filter((machine) => machine.deadline && !isMaster(machine));
    const machines = input.machines.filter((machine) => !doomed.includes(machine));
    await Promise.all([
      drainByDeadline(adapterFor(context), doomed),
      running.run(subjectsOf({ ...input, machines }), context, (stoppable) =>
        beforeDelete(adapterFor(stoppable), machines, input.outdated),
      ),
    ]);
  }

  return {
    beforeLaunch: (input, context) =>
      running.run([input.launch?.name ?? ''], context, (stoppable) => prepareLaunch(input, stoppable)),
    afterCreate: (input, context) => afterCreate(adapterFor(context), input.machines, askedVersions),
    beforeDelete: prepareRemoval,
    afterDelete: (input, context) => afterDelete(adapterFor(context), input.machines),
    async afterKeep(input, context) {
      await running.stop(subjectsOf(input));
      return afterKeep(adapterFor(context), input);
    },
  };
}

function subjectsOf({ machines, outdated = [], abandoned }: HookInput): string[] {
  return [...machines.map(({ instanceId }) => instanceId), ...outdated, ...(abandoned ? [abandoned.name] : [])];
}
