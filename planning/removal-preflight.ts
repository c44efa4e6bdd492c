import { namesOf, someOf } from '../contract/core/lists.js';
import { overtakenMessage } from '../model/compare-and-set.js';
import { isDown, type NamedHealth } from './health.js';
import { lastMasterMessage } from './preflight.js';

export interface LeavingInstance {
  name: string;
  isControlPlane: boolean;
  isWorking: boolean;
  hasEnded: boolean;
  /** The machine has changed since the plan saw it. */
  isOvertaken?: boolean;
  /** The message to refuse with, if the instance no longer has the cluster's tag. */
  disowned?: string;
  protection?: Protection;
}

export type Protection = 'termination' | 'stop';

export interface Evidence {
  leaving: LeavingInstance[];
  successors: NamedHealth[];
  /** The control-plane machines that stay. */
  controlPlane: NamedHealth[];
  isPrune?: boolean;
}

export type PreflightResult = { outcome: 'go' } | { outcome: 'wait' | 'refuse'; reason: string };

/** Whether instances may be terminated at this moment. */
export function preflightRemoval({ leaving, successors, controlPlane, isPrune }: Evidence): PreflightResult {
  const overtaken = leaving.find(({ isOvertaken }) => isOvertaken);
  if (overtaken) return refuse(overtakenMessage(`Machine ${overtaken.name}`));
  for (const { name, disowned } of leaving) if (disowned) return refuse(`Machine ${name}: ${disowned}.`);
  for (const { name, protection } of leaving) if (protection) return refuse(protectedMessage(name, protection));
  const master = leaving.find(({ isControlPlane }) => isControlPlane);
  if (isPrune && master && controlPlane.length === 0) return refuse(lastMasterMessage(master.name));

  const reliedOn = [
    ...(leaving.some(({ hasEnded }) => !hasEnded) ? successors : []),
    ...(leaving.some(({ isControlPlane, isWorking }) => isControlPlane && isWorking) ? controlPlane : []),
  ];
  const list = (some: NamedHealth[]): string =>
    someOf(
      some.map(({ name, problem = '' }) => `${name} is ${problem}`),
      5,
    );
  const down = reliedOn.filter(isDown);
  const names = namesOf(leaving);
  const advice = down.some((one) => controlPlane.includes(one))
    ? 'Start or replace that first, and send the request again. An apply with allowReplace replaces a lost master first.'
    : 'Send the request again.';
  if (down.length > 0) return refuse(`The instance of ${names} is kept, because ${list(down)}. ${advice}`);
  const unhealthy = reliedOn.filter(({ problem }) => problem);
  return unhealthy.length > 0
    ? { outcome: 'wait', reason: `keeping ${names} while ${list(unhealthy)}` }
    : { outcome: 'go' };
}

export function protectedMessage(name: string, protection: Protection): string {
  const flag = `--no-disable-api-${protection}`;
  return `Machine ${name} has ${protection} protection, so it is left as it is. If it is to go, lift that with \`aws ec2 modify-instance-attribute ${flag}\`.`;
}

function refuse(reason: string): PreflightResult {
  return { outcome: 'refuse', reason };
}
