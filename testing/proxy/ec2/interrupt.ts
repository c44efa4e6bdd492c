import { toList } from '../params.js';
import type { Instance, NoticeCode, Scope } from '../world.js';
import { refreshInstances } from './instance.js';
import { NOTICE_STATES } from './spot.js';
import { terminate } from './terminate.js';

export interface Interruption {
  /** How long a spot instance runs on after its notice. Default: two minutes. */
  noticeMs?: number;
  /** The status code of its spot request meanwhile. Default: `instance-terminated-no-capacity`, or `marked-for-stop`. */
  code?: NoticeCode;
  /** Default: `terminated`, unless the code is `marked-for-stop`. */
  state?: 'terminated' | 'stopped';
}

const TWO_MINUTES = 120_000;

/** Puts the notice on a spot instance's request, and returns how long the instance has left. */
export function giveNotice(
  { id, spotRequest, termination }: Instance,
  { code, noticeMs, state }: Interruption,
): number {
  if (code && !Object.hasOwn(NOTICE_STATES, code)) {
    throw new Error(`"${code}" is no spot notice. The codes are ${Object.keys(NOTICE_STATES).join(', ')}.`);
  }
  if (noticeMs !== undefined && !(noticeMs >= 0 && noticeMs < 2 ** 31)) {
    throw new Error(`noticeMs must be a number of milliseconds from 0 to ${2 ** 31 - 1}, not ${noticeMs}.`);
  }
  if (!spotRequest && (code ?? noticeMs)) throw new Error(`Instance ${id} gets no notice, as it is no spot instance.`);
  if (!spotRequest || termination) return 0;

  const at = Date.now();
  const left = noticeMs ?? TWO_MINUTES;
  const usual = state === 'stopped' ? 'marked-for-stop' : 'instance-terminated-no-capacity';
  spotRequest.notice ??= { code: code ?? usual, at, endsAt: at + left };
  return left;
}

/** Ends or stops an instance as EC2 itself would, whatever its protection. */
export async function takeBack(scope: Scope, instance: Instance, { code, state }: Interruption): Promise<void> {
  if (instance.termination) return;
  const stops = state ? state === 'stopped' : code === 'marked-for-stop';
  const reason = stops ? 'Server.SpotInstanceShutdown' : 'Server.SpotInstanceTermination';
  instance.reason = { code: reason, message: `${reason}: The instance was interrupted` };
  if (!stops) return terminate(scope, [instance]);
  await scope.ask('StopInstances', toList('InstanceId', [instance.id]));
  await refreshInstances(scope, [instance]);
}
