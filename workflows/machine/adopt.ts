import { adoptedSettings } from '../../model/fields.js';
import { forget, type Incarnation } from '../../model/ledger.js';
import type { AdoptionTags } from '../../model/resources.js';
import { inspectForAdoption, reserveInstance, tagInstance } from '../support/activities.js';
import { beginIncarnation, type Creation } from './creation.js';

/** Takes over a running instance, by adding the tags that it lacks. */
export async function adoptInstance(creation: Creation, instanceId: string): Promise<Incarnation> {
  const { lock, request } = creation;
  const { tags, launchedAt, warnings } = await inspectForAdoption(request);
  const incarnation = beginIncarnation(creation, adoptedSettings(request, Object.keys(tags)), warnings);

  // With no keys yet, a rollback touches nothing: the instance may turn out to be another machine's.
  const adoption: AdoptionTags = { kind: 'tags', instanceId, incarnation: incarnation.id, keys: [] };
  incarnation.adoption = adoption;
  incarnation.resources.push({ kind: 'instance', id: instanceId, incarnation: incarnation.id, launchedAt });
  await lock.save();
  await reserveInstance(lock.ref, instanceId);

  adoption.keys = Object.keys(tags);
  await lock.make(incarnation, adoption, async (ahead) => {
    const sent = await tagInstance({ ...lock.ref, ...ahead }, instanceId, tags);
    if (sent.outcome !== 'made') adoption.keys = [];
    return sent;
  });
  // From here on a delete terminates the instance, and its tags stay on it.
  forget(incarnation, adoption);
  return incarnation;
}
