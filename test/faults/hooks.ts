import { HOOK_NAMES } from '../../contract/core/workflows.js';
import { emulatorAt } from '../../testing/aws.js';
import { refuse } from '../support/hooks.js';
import type { Rig } from '../support/rig.js';

const PREFIX = 'hook ';
const CALL_TIMEOUT_MS = 3000;

/**
 * Serves every hook. Each does its work as a write to AWS, so that the matrix strikes it as it does any other
 * call, and the checker finds it in the emulator's log. A hook that is denied refuses for good.
 */
export function serveStrikableHooks({ millwright, proxy, network }: Rig) {
  const { ec2 } = emulatorAt(proxy.endpoint);
  const hook =
    (name: string) =>
    async ({ machines }) => {
      const Tags = [{ Key: PREFIX + name, Value: machines.map(({ instanceId }) => instanceId).join(' ') }];
      const abortSignal = AbortSignal.timeout(CALL_TIMEOUT_MS);
      await ec2.createTags({ Resources: [network.subnets[0].id], Tags }, { abortSignal }).catch((error) => {
        if (error.name === 'UnauthorizedOperation') return refuse();
        throw error;
      });
    };
  return millwright.serveHooks(Object.fromEntries(HOOK_NAMES.map((name) => [name, hook(name)])));
}

/** Such as `hook beforeDelete`, if the call is a hook's. */
export const hookOf = ({ params }): string | undefined =>
  params['Tag.1.Key']?.startsWith(PREFIX) ? params['Tag.1.Key'] : undefined;

export const isHookOn = (call, name: string, instanceId: string): boolean =>
  hookOf(call) === PREFIX + name && call.status < 300 && call.params['Tag.1.Value'].includes(instanceId);
