import { type Applied, fieldChanges, isInPlace } from '../../model/fields.js';
import { TAG } from '../../model/tags.js';
import { applySettings, whileReadsLag } from '../ec2/update.js';
import { NotYet } from '../runtime/waiting.js';
import { HeldPool } from './held-pool.js';

/** Gives every member the pool's tags, groups and metadata options. `before` is what they may have had until now. */
export async function updateMembers(pool: HeldPool, before: Applied): Promise<void> {
  const { engine, aws, settings } = pool;
  const { cluster, applied: after } = settings;
  const isChanging = fieldChanges(before.fields, after.fields).some(isInPlace);
  await whileReadsLag(engine, async () => {
    const { members } = await pool.takeStock();
    if (isChanging && members.some(({ instance }) => !instance)) throw new NotYet('EC2 does not show every member yet');
    const change = { before: before.settings, after: after.settings };
    const instances = members.flatMap(({ instance }) => instance ?? []);
    await applySettings(aws, cluster, instances, change);

    const alike = instances.filter(({ member }) => settings.alike?.includes(member?.revision ?? ''));
    await applySettings(aws, cluster, alike, { ...change, engineTags: { [TAG.revision]: settings.revision } });
  });
}
