/** For an instance's state, as EC2 names it. */
export function hasEnded(state: string): boolean {
  return state === 'shutting-down' || state === 'terminated';
}
