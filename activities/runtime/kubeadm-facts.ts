import { type KubeadmSpec, partsOf, readKubeadmSpec } from '../../bootstrap/kubeadm/spec.js';
import { plainTextOf } from '../../contract/bootstrap.js';
import type { Bootstrap, Role } from '../../contract/schemas/requests.js';
import type { KubeadmFacts } from '../../model/requests.js';
import { asPairs, digestOf } from '../../planning/digest.js';
import { unseal } from '../../sealing/seal.js';
import type { Engine } from '../engine.js';

/** kubeadm's default for a master's own certificates. */
const CERTIFICATE_DAYS = 365;

export async function openKubeadmSpec(
  { keys }: Pick<Engine, 'keys'>,
  bootstrap: Bootstrap,
  role: Role,
): Promise<KubeadmSpec> {
  const { sealed } = bootstrap;
  return readKubeadmSpec(sealed ? await unseal(sealed, keys) : Buffer.from(plainTextOf(bootstrap)), role);
}

/** What a plan may know of kubeadm data. The spec holds secrets, so each part of it is only a short digest. */
export async function kubeadmFactsOf(
  engine: Pick<Engine, 'keys'>,
  cluster: string,
  { bootstrap, role = 'node' }: { bootstrap?: Bootstrap; role?: Role },
): Promise<KubeadmFacts | undefined> {
  if (bootstrap?.format !== 'kubeadm') return undefined;
  const spec = await openKubeadmSpec(engine, bootstrap, role);
  const fields = Object.entries(partsOf(spec)).map(([path, value]) => [
    `bootstrap.${path}`,
    `#${digestOf([cluster, path, asPairs(value)]).slice(0, 8)}`,
  ]);
  return {
    fields: Object.fromEntries(fields) as KubeadmFacts['fields'],
    certificateDays: spec.clusterConfiguration?.certificateValidityPeriodDays ?? CERTIFICATE_DAYS,
  };
}
