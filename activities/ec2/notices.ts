import {
  type Filter,
  type InstanceStatus,
  paginateDescribeInstanceStatus,
  paginateDescribeSpotInstanceRequests,
} from '@aws-sdk/client-ec2';
import type { Disruption } from '../../model/disruptions.js';
import { collect } from '../aws/batches.js';
import { onBehalfOfAll } from '../aws/calls.js';
import { withSecondTry } from '../aws/errors.js';
import { type Aws, perSession } from '../aws/sessions.js';
import { checksIn } from './health.js';

// What EC2 knows to be wrong with instances. It cannot search these by tag, so each read is of the whole account and region.

type Reader = (aws: Aws) => Promise<Disruption[]>;

/** Lets all of an account's clusters share one read, if it is no older than each asks for. */
function shared(read: Reader): (aws: Aws, maxAgeMs: number) => Promise<Disruption[]> {
  const latest = perSession((): { at: number; found?: Promise<Disruption[]> } => ({ at: 0 }));
  return (aws, maxAgeMs) => {
    const last = latest(aws);
    if (last.found && Date.now() - last.at < maxAgeMs) return last.found;
    last.at = Date.now();
    return (last.found = onBehalfOfAll(() => read(aws)));
  };
}

/** A read that fails calls off the healing of what it had shown, and starts each timeout again. */
function statusesWhere({ clients }: Aws, filter: Filter): Promise<InstanceStatus[]> {
  return withSecondTry(() => {
    const pages = paginateDescribeInstanceStatus({ client: clients.ec2, pageSize: 1000 }, { Filters: [filter] });
    return collect(pages, ({ InstanceStatuses = [] }) => InstanceStatuses);
  });
}

/** Different filters are ANDed, so each check takes a call. */
export const impairments = shared(async (aws) => {
  const statuses: InstanceStatus[] = [];
  for (const Name of ['instance-status.status', 'system-status.status', 'attached-ebs-status.status'])
    statuses.push(...(await statusesWhere(aws, { Name, Values: ['impaired'] })));
  return statuses.map(({ InstanceId: instanceId = '' }) => ({
    instanceId,
    source: 'status',
    reason: 'impaired',
    since: Date.now(),
  }));
});

/** An instance comes back from a reboot or from maintenance, so only these events count. */
const ENDINGS = ['instance-retirement', 'instance-stop'];

export const scheduledEndings = shared(async (aws) =>
  (await statusesWhere(aws, { Name: 'event.code', Values: ENDINGS })).flatMap((status) => {
    const event = checksIn(status).events.find(({ code }) => ENDINGS.includes(code));
    if (!event) return [];
    const reason = `scheduled for ${event.code}${event.notBefore ? ` on ${event.notBefore.slice(0, 10)}` : ''}`;
    return { instanceId: status.InstanceId ?? '', source: 'event' as const, reason, since: Date.now() };
  }),
);

/** A one-time request gets an `instance-terminated` code with the notice, while its instance still runs. */
const NOTICE_CODES = [
  'instance-terminated-no-capacity',
  'instance-terminated-by-price',
  'instance-terminated-by-experiment',
  'marked-for-termination',
  'marked-for-stop',
];

const NOTICE_MS = 120_000;

/** EC2 goes on listing these for hours after their instances have ended. */
export const spotNotices = shared(async ({ clients }) => {
  const Filters = [{ Name: 'status-code', Values: NOTICE_CODES }];
  const pages = paginateDescribeSpotInstanceRequests({ client: clients.ec2, pageSize: 1000 }, { Filters });
  const requests = await collect(pages, ({ SpotInstanceRequests = [] }) => SpotInstanceRequests);
  return requests.flatMap(({ InstanceId: instanceId, Status: { Code = '', UpdateTime = new Date() } = {} }) => {
    const deadline = UpdateTime.getTime() + NOTICE_MS;
    const reason = `being reclaimed by EC2 (${Code})`;
    return instanceId ? { instanceId, source: 'spot' as const, reason, since: Date.now(), deadline } : [];
  });
});
