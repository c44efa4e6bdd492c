import type { Incarnation } from '../../model/ledger.js';
import type { AdoptionTags } from '../../model/resources.js';
import { inspectForAdoption, reserveInstance, tagInstance } from '../support/activities.js';
import { beginIncarnation, type Job } from './launch.js';
import { forget } from './lock.js';

/** Takes over a running instance, by adding the tags that it lacks. */
export async function adoptInstance(job: Job, instanceId: string): Promise<Incarnation> {
  const { lock, request } = job;
  const { tags, launchedAt } = await inspectForAdoption(request);
  const machine = beginIncarnation(job);

  // With no keys yet, a rollback touches nothing: the instance may turn out to be another machine's.
  const adoption: AdoptionTags = { kind: 'tags', instanceId, incarnation: machine.id, keys: [] };
  machine.adoption = adoption;
  machine.resources.push({ kind: 'instance', id: instanceId, incarnation: machine.id, launchedAt });
  await lock.save();
  await reserveInstance(lock.ref, instanceId);

  adoption.keys = Object.keys(tags);
  await lock.make(machine, adoption, async () => {
    const sent = await tagInstance(lock.ref, instanceId, tags);
    if (sent.outcome !== 'made') adoption.keys = [];
    return sent;
  });
  // From here on a delete terminates the instance, and its tags stay on it.
  forget(machine, adoption);
  return machine;
}
