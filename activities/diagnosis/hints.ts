import type { Diagnosis, Machine } from '../../contract/schemas/results.js';
import type { BootSigns, FetchFailure } from './boot-signs.js';

interface Evidence extends Pick<Diagnosis, 'statusChecks' | 'events' | 'targets' | 'bootstrap'> {
  machine: Pick<Machine, 'instanceId' | 'state' | 'pool' | 'launchedAt'>;
  /** EC2's code for why the instance stopped or ended. */
  stateCode?: string;
  dataExpiredAt?: number;
  /** Absent if the console could not be read. */
  boot?: BootSigns;
  now: number;
}

/** What the evidence suggests, the likeliest cause first. */
export function hintsFrom(evidence: Evidence): string[] {
  return [aboutState, aboutBoot, aboutData, aboutChecks, aboutTargets, aboutEvents]
    .flatMap((about) => about(evidence))
    .filter((hint) => typeof hint === 'string');
}

type Hints = (string | false | undefined)[];

const BY_STATE_CODE: Record<string, string | undefined> = {
  'Server.SpotInstanceTermination': 'EC2 took this spot instance back.',
  'Server.SpotInstanceShutdown': 'EC2 took this spot instance back.',
  'Server.InsufficientInstanceCapacity':
    'EC2 had no capacity for it after all. Add fallbacks with other types or zones.',
  'Server.ScheduledStop': 'EC2 stopped it to retire its host.',
  'Client.InternalError': "EC2 could not start it, most often because the worker may not use a disk's KMS key.",
  'Client.InvalidKMSKey.InvalidState': "A disk's KMS key is disabled, or the worker may not use it.",
  'Client.VolumeLimitExceeded': "The account's EBS quota is used up. Free some, or raise it in Service Quotas.",
  'Client.InstanceInitiatedShutdown': 'It was shut down from inside. Its console may say why.',
  'Client.UserInitiatedShutdown': "Someone stopped or terminated it through EC2's API. CloudTrail says who.",
};

function aboutState({ machine: { instanceId, state, pool }, stateCode = '' }: Evidence): Hints {
  if (!instanceId) return ['It has no instance yet. The progress of its create says what that is waiting for.'];
  if (state === 'running' || state === 'pending') return [];
  const next = pool ? 'A pool that heals replaces it by itself.' : '`millwright replace` makes the machine again.';
  return [`${BY_STATE_CODE[stateCode] ?? `The instance is ${state}.`} ${next}`];
}

const NO_ROLE = 'It has no role. Set spec.iamInstanceProfile to a profile that holds one.';
const ROUTE = 'Give its subnet a route there: a NAT gateway, a VPC endpoint or a public address.';

const BY_CAUSE: Record<'fetcher' | 'ignition', Record<FetchFailure | 'other', string>> = {
  fetcher: {
    'no-role': NO_ROLE,
    missing: 'The data was gone when the machine asked for it. Replace the machine, with a longer bootstrap.ttl.',
    denied:
      "The instance's role may not read it. Attach what `millwright iam-policy --for node` prints, or `--for controlPlane` for a master.",
    unreachable: `The machine could not reach the store. ${ROUTE}`,
    other: 'Its line on the console has the cause.',
  },
  ignition: {
    'no-role': NO_ROLE,
    missing: 'The config was gone when the machine asked for it. Replace the machine, with a longer bootstrap.ttl.',
    denied: "Its presigned URL had expired, or else the instance's role may not read the bucket.",
    unreachable: `The machine could not reach the config's source. ${ROUTE}`,
    other: "Ignition's line on the console has the cause.",
  },
};

const FAILURE_OF = {
  fetcher: 'The machine could not load its bootstrap data.',
  ignition: 'Ignition could not fetch or apply its config.',
};

function aboutBoot({ boot, machine }: Evidence): Hints {
  const { failure, isIgnitionWaiting, isEmpty } = boot ?? {};
  return [
    failure && `${FAILURE_OF[failure.of]} ${BY_CAUSE[failure.of][failure.cause ?? 'other']}`,
    isIgnitionWaiting &&
      'Ignition keeps asking for a config, and gets none. The console has the URL: check the route and security ' +
        'groups on the way to it, and that its server is up.',
    isEmpty &&
      machine.state === 'running' &&
      'The console is empty, so nothing is known of the boot. EC2 can take some minutes to show it.',
  ];
}

/** A healthy machine reads its bootstrap data well within this time. */
const BOOT_MS = 10 * 60_000;

function aboutData({ machine, bootstrap, dataExpiredAt, boot, targets, now }: Evidence): Hints {
  const hasBooted = !boot?.failure && (boot?.hasFinished === true || targets.some(({ state }) => state === 'healthy'));
  if (hasBooted || machine.state !== 'running') return [];
  const age = now - Date.parse(machine.launchedAt ?? '');
  const machineDeletesIt = !machine.pool && bootstrap.store !== 's3';
  return [
    dataExpiredAt !== undefined &&
      `Its bootstrap data expired at ${new Date(dataExpiredAt).toISOString()}, and nothing shows that it was read. ` +
        'If it was not, replace the machine, with a longer bootstrap.ttl.',
    bootstrap.stored &&
      machineDeletesIt &&
      age > BOOT_MS &&
      !boot?.failure &&
      'Its bootstrap data is still stored, though a machine deletes that once it has read it. Check that the image ' +
        "runs cloud-init, and the instance's role and its route to the store.",
  ];
}

function aboutChecks({ statusChecks: { system, instance, ebs } }: Evidence): Hints {
  return [
    system === 'impaired' && "The system status check fails: AWS's host has a fault. Replace the machine.",
    instance === 'impaired' &&
      'The instance status check fails: its operating system did not boot, or does not answer on the network. ' +
        'The console may say why.',
    ebs === 'impaired' && 'The EBS status check fails: a disk does not answer. If that lasts, replace the machine.',
  ];
}

const BY_TARGET_REASON: Record<string, string | undefined> = {
  'Target.Timeout': "Health checks time out. Let the balancer reach the port in the machine's security groups.",
  'Target.FailedHealthChecks': 'Health checks fail. Nothing listens on the port yet, or a security group blocks it.',
  'Target.ResponseCodeMismatch': 'The service answers its health checks with an error. Read its log on the machine.',
  'Target.NotRegistered': 'It is not registered. `millwright apply` registers it again.',
  'Target.NotInUse': "No balancer sends to the group, or the balancer is not enabled in the machine's zone.",
  'Target.HealthCheckDisabled': "The group's health checks are off.",
};

function aboutTargets({ machine, targets }: Evidence): Hints {
  if (machine.state !== 'running') return [];
  return targets
    .filter(({ state }) => state !== 'healthy' && state !== 'initial')
    .map(({ id, state, reason = '' }) =>
      `It is ${state} in ${id.split('/')[1] ?? id}. ${BY_TARGET_REASON[reason] ?? reason}`.trim(),
    );
}

function aboutEvents({ events }: Evidence): Hints {
  return events.map(({ code, notBefore }) => {
    const advice = /stop|retirement/.test(code) ? 'Replace the machine before then.' : 'Expect a short interruption.';
    return `AWS has scheduled ${code}${notBefore ? ` for ${notBefore}` : ''}. ${advice}`;
  });
}
