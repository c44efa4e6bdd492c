let isFirst = false;

/** Takes the release from the workflow's input or its accepted request, which its history holds. */
export function noteRelease({ release }: { release?: number }): void {
  isFirst = release === undefined;
}

/** A workflow that 0.1.0 began must go on taking the steps that its history records. */
export function isFirstRelease(): boolean {
  return isFirst;
}
