import type { FieldChange } from '../contract/schemas/results.js';
import type { AcceptedCreate } from '../model/requests.js';

const DAY_MS = 86_400_000;
const RENEWAL_DAYS = 30;

type AgeLimits = Pick<AcceptedCreate, 'role' | 'kubeadm' | 'rolloutAfter' | 'certificatesExpiryDays'>;

/** Why a machine that was made at `madeAt` is due for a replacement, if it is. kubeadm issues its certificates as it boots. */
export function overdueChange(limits: AgeLimits, madeAt: number, now: number): FieldChange | undefined {
  const { role, kubeadm, rolloutAfter, certificatesExpiryDays } = limits;
  const after = Date.parse(rolloutAfter ?? '');
  if (madeAt < after && after <= now) return { path: 'rolloutAfter', to: rolloutAfter };
  const end = role === 'control-plane' && kubeadm && nearEnd(kubeadm.certificateDays, madeAt, now, certificatesExpiryDays);
  return end ? { path: 'certificates', from: `they end on ${end}` } : undefined;
}

/** The day on which a master's certificates end, if it is time to renew them. */
export function nearEnd(certificateDays: number, madeAt: number, now: number, renewalDays?: number): string | undefined {
  const endsAt = madeAt + certificateDays * DAY_MS;
  // Short-lived certificates must not be due on the day that they are issued.
  const days = renewalDays ?? Math.min(RENEWAL_DAYS, certificateDays / 2);
  return endsAt - now > days * DAY_MS ? undefined : new Date(endsAt).toISOString().slice(0, 10);
}
