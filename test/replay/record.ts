/** Replaces the recorded histories with those that today's workflows write. */
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import proto from '@temporalio/proto';
import { startMoto } from '../../testing/servers/moto.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { startRig } from '../support/rig.js';
import { ALL_HISTORIES, HISTORIES } from './histories.js';
import { playStories } from './stories.js';

const tools = await ensureTools({ log: console.log });
const [temporal, moto] = await Promise.all([startTemporal(tools), startMoto(tools)]);
const servers = { temporalAddress: temporal.address, motoEndpoint: moto.endpoint };
const rig = await startRig(servers, { MILLWRIGHT_LAG_WINDOW: '1s' });
await playStories(rig);
rmSync(ALL_HISTORIES, { recursive: true, force: true });
mkdirSync(HISTORIES, { recursive: true });

// One history for each course that a workflow took.
const courses = new Set<string>();
for await (const { workflowId, runId, type, status } of rig.temporal.workflow.list()) {
  const history = await rig.temporal.workflow.getHandle(workflowId, runId).fetchHistory();
  const activities = history.events.map((event) => event.activityTaskScheduledEventAttributes?.activityType.name);
  const course = [type, status.name, ...activities.filter(Boolean)].join();
  if (courses.has(course)) continue;
  courses.add(course);
  // Host names and paths have no place in the repository.
  for (const part of history.events.flatMap(partsOf)) {
    if (part.identity) part.identity = 'recorder';
    if (part.stackTrace) part.stackTrace = '';
    if (part.taskQueue?.normalName) part.taskQueue.name = 'sticky';
  }
  const bytes = proto.temporal.api.history.v1.History.encode(history).finish();
  writeFileSync(new URL(`${type}.${status.name.toLowerCase()}.${courses.size}.pb.gz`, HISTORIES), gzipSync(bytes));
}
console.log(`Recorded ${courses.size} histories.`);

await rig.stop();
await Promise.all([temporal.kill(), moto.stop()]);

function partsOf(value) {
  return value && typeof value === 'object' && !ArrayBuffer.isView(value)
    ? [value, ...Object.values(value).flatMap(partsOf)]
    : [];
}
