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
  if (role !== 'control-plane' || !kubeadm) return undefined;

  const endsAt = madeAt + kubeadm.certificateDays * DAY_MS;
  // Short-lived certificates must not be due on the day that they are issued.
  const days = certificatesExpiryDays ?? Math.min(RENEWAL_DAYS, kubeadm.certificateDays / 2);
  if (endsAt - now > days * DAY_MS) return undefined;
  return { path: 'certificates', from: `they end on ${new Date(endsAt).toISOString().slice(0, 10)}` };
}
