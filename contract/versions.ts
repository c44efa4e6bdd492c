/** The major, minor and patch numbers of a version such as `v1.34.3` or `3.5.16-0`. */
export function versionNumbers(version: string): [number, number, number] {
  const [major = 0, minor = 0, patch = 0] = (version.match(/\d+/g) ?? []).map(Number);
  return [major, minor, patch];
}

export function compareVersions(one: string, other: string): number {
  const [a, b] = [versionNumbers(one), versionNumbers(other)];
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}
