import { warningsOfAddons } from '../../contract/addons.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { asFailure } from '../../model/failure.js';
import { addonsOf, areAddonsDue } from '../admission/addons.js';
import { planKeys } from '../admission/keys.js';
import type { ClusterSession } from '../engine.js';
import { currentWorkflow } from '../runtime/waiting.js';
import type { Survey } from '../surveys/survey.js';

/** What a plan says of the cluster's keys and add-ons, which have no rows of their own. */
export async function reviewKubernetes(
  session: ClusterSession,
  { machines: wanted = [] }: Desired,
  { ledger, machines }: Survey,
): Promise<{ warnings: string[]; refusals: string[] }> {
  const requested = await addonsOf(session.engine, currentWorkflow());
  const { addons } = requested;
  const hasMasters = machines.some(({ current }) => current?.role === 'control-plane');
  const founding = wanted.filter((machine) => !hasMasters && machine.role === 'control-plane' && 'kubeadm' in machine);
  const names = addons.map(({ name }) => name).join(', ');
  const warnings = [
    ...warningsOfAddons(
      addons,
      founding.map(({ spec }) => spec),
    ),
    ...(hasMasters && names && areAddonsDue(requested, ledger) ? [`these add-ons will be applied: ${names}`] : []),
  ];
  const refusals = await planKeys(session).then(
    () => [],
    (error: unknown) => asFailure(error)?.message ?? Promise.reject(error as Error),
  );
  return { warnings, refusals: [refusals].flat() };
}
