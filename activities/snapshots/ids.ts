import { randomBytes } from 'node:crypto';

/** Such as `20270102T172359Z-042ab12`. The milliseconds follow the dash, so that ids of one second sort by age too. */
export function newSnapshotId(): string {
  const [second = '', milliseconds = ''] = new Date().toISOString().replace(/[-:Z]/g, '').split('.');
  return `${second}Z-${milliseconds}${randomBytes(2).toString('hex')}`;
}

/** When the upload of the file at this address or key began. NaN, unless Millwright named it. */
export function beginningOf(file: string): number {
  const name = /^.*\/(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)-[\da-f]+\.db$/;
  return name.test(file) ? Date.parse(file.replace(name, '$1-$2-$3:$4:$5')) : NaN;
}
