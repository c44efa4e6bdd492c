import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { clientToken } from '../../model/tags.js';
import { moveAddress, waitUntilRunning } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { MachineLock } from './lock.js';

/** Moves a machine's Elastic IP from one of its incarnations to the other. */
export async function passAddress(lock: MachineLock, from: Incarnation, to: Incarnation): Promise<void> {
  const [[address], instance] = [ofKind(from.resources, 'address'), instanceOf(to)];
  if (!address || !instance) return;
  const token = clientToken(to.id, 'address');
  const deadline = Date.now() + DEFAULT_CLEANUP.cleanupMs;
  try {
    const publicIp = await moveAddress(lock.ref, address, { instanceId: instance.id, token }, deadline);
    forget(from, address);
    to.resources.push({ ...address, token });
    const machine = await waitUntilRunning({ ...lock.ref, ...(await lock.writeAhead()) }, instance, {
      deadline,
      isEstablished: true,
      publicIp,
    });
    to.ready = { machine: { ...machine, warnings: to.warnings }, at: Date.now() };
  } catch (error) {
    // Someone has released the address, and the replacement must still be able to end.
    if (failureIn(error)?.type !== 'Conflict' || !from.resources.includes(address)) throw error;
    to.warnings.push('its Elastic IP could not be moved to it, so it has another address until it is replaced again');
  }
}
