import type { FieldChange } from '../contract/schemas/results.js';
import type { InstanceView } from '../model/instance.js';
import type { Incarnation } from '../model/ledger.js';
import type { AcceptedCreate } from '../model/requests.js';
import { startOf } from '../model/tags.js';

const DAY_MS = 86_400_000;
const RENEWAL_DAYS = 30;

type AgeLimits = Pick<AcceptedCreate, 'role' | 'kubeadm' | 'rolloutAfter' | 'certificatesExpiryDays'>;

/** Why a machine that was made at `madeAt` is due for a replacement, if it is. kubeadm issues its certificates as it boots. */
export function overdueChange(limits: AgeLimits, madeAt: number, now: number): FieldChange | undefined {
  const { role, kubeadm, rolloutAfter, certificatesExpiryDays } = limits;
  const after = Date.parse(rolloutAfter ?? '');
  if (madeAt < after && after <= now) return { path: 'rolloutAfter', to: rolloutAfter };
  const end =
    role === 'control-plane' && kubeadm && nearEnd(kubeadm.certificateDays, madeAt, now, certificatesExpiryDays);
  return end ? { path: 'certificates', from: `they end on ${end}` } : undefined;
}

/** A stop and a start change EC2's time of launch, and an adopted instance is older than its incarnation. */
export function madeAtOf({ id }: Incarnation, instance: InstanceView | undefined): number {
  return Math.min(startOf(id), instance?.launchedAt ?? Infinity);
}

/** The day on which a master's certificates end, if it is time to renew them. */
export function certificatesEndOf(
  incarnation: Incarnation,
  instance: InstanceView | undefined,
  now: number,
): string | undefined {
  const { certificateDays } = incarnation;
  return certificateDays ? nearEnd(certificateDays, madeAtOf(incarnation, instance), now) : undefined;
}

function nearEnd(certificateDays: number, madeAt: number, now: number, renewalDays?: number): string | undefined {
  const endsAt = madeAt + certificateDays * DAY_MS;
  // Short-lived certificates must not be due on the day that they are issued.
  const days = renewalDays ?? Math.min(RENEWAL_DAYS, certificateDays / 2);
  return endsAt - now > days * DAY_MS ? undefined : new Date(endsAt).toISOString().slice(0, 10);
}
