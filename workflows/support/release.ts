import { patched } from '@temporalio/workflow';

let isFirst = false;

/** Takes the release from the workflow's input or its accepted request, which its history holds. */
export function noteRelease({ release }: { release?: number }): void {
  isFirst = release === undefined;
}

/** A workflow that 0.1.0 began must go on taking the steps that its history records. */
export function isFirstRelease(): boolean {
  return isFirst;
}

let guardMarker: boolean | undefined;

/** For each workflow that 0.3.0 changed, as its first step: later on, `patched` can turn true in a history that began without it. */
export function markRelease(): void {
  guardMarker = patched('0.3');
}

/** A workflow that began before 0.3.0 has no guard and no remembered hooks in its history. */
export function predatesGuard(): boolean {
  return guardMarker === false;
}

export function isMarked(): boolean {
  return guardMarker === true;
}
