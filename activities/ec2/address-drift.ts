import { inGroupsOf } from '../../contract/core/lists.js';
import type { FieldChange } from '../../contract/schemas/results.js';
import { type InstanceView, publicIpOf } from '../../model/instance.js';
import type { Incarnation } from '../../model/ledger.js';
import { ofKind } from '../../model/resources.js';
import { TAG } from '../../model/tags.js';
import { Batcher } from '../aws/batches.js';
import { ignoring } from '../aws/errors.js';
import { type Aws, perSession } from '../aws/sessions.js';
import { tagFilter } from '../aws/tags.js';
import { search, withId } from './addresses.js';
import { VALUES_IN_A_FILTER } from './instances.js';

export interface AddressDrift {
  /** Set if the machine's Elastic IP can be attached to it again. */
  strayAddress?: FieldChange;
  /** Set if it cannot, to the sentence that says so. */
  releasedAddress?: string;
}

/** What has become of a machine's own Elastic IP. It costs no call while the instance shows the address on record. */
export async function addressDriftOf(
  aws: Aws,
  name: string,
  { resources, ready, stage }: Incarnation,
  instance: InstanceView | undefined,
): Promise<AddressDrift> {
  const [[own], recorded] = [ofKind(resources, 'address'), publicIpOf(ready?.machine)];
  if (!own || stage !== 'established' || instance?.state !== 'running') return {};
  if (recorded && recorded === publicIpOf(instance)) return {};

  const [address] = await search(aws, [own.id ? withId(own.id) : tagFilter(TAG.token, own.token)]);
  if (!address) {
    const releasedAddress = `Elastic IP ${recorded ?? ''} of machine ${name} has been released, so no apply can attach it again`;
    return recorded ? { releasedAddress } : {};
  }
  const { publicIp, associationId, instanceId = associationId && 'another interface' } = address;
  if (instanceId === instance.id) return {};
  const from = `${publicIp} is ${instanceId ? `on ${instanceId}` : 'detached'}`;
  return { strayAddress: { path: 'elasticIp', from, to: `${publicIp} is on ${instance.id}` } };
}

const byInstance = perSession(
  (aws) =>
    new Batcher<string, Awaited<ReturnType<typeof search>>>(async (ids) => {
      const groups = inGroupsOf(VALUES_IN_A_FILTER, ids);
      const found = (await Promise.all(groups.map((Values) => search(aws, [{ Name: 'instance-id', Values }])))).flat();
      return ids.map((id) => found.filter(({ instanceId }) => instanceId === id));
    }, 0),
);

/** Names the Elastic IPs that others attached to an instance which is to be replaced. Only the engine's own moves. */
export async function lostAddressWarnings(aws: Aws, owner: string, instance?: InstanceView): Promise<string[]> {
  const shown = publicIpOf(instance);
  if (!instance || !shown) return [];
  const found = await byInstance(aws).load(instance.id).catch(ignoring('denied'));
  const warning = (address: string): string =>
    `${owner} loses ${address} with instance ${instance.id}: Millwright moves only an Elastic IP that it allocated`;
  if (!found) return [warning(`its public address ${shown}`)];
  return found
    .filter(({ tags }) => tags[TAG.machine] === undefined || tags[TAG.machine] !== instance.facts?.machine)
    .map(({ publicIp, id }) => warning(`Elastic IP ${publicIp} (${id})`));
}
