import type { Rig } from './rig.js';

/** The user data of each launch that was sent, refused or not. A dry run has none. */
export function launchesSent({ proxy }: Rig) {
  return proxy.calls
    .filter(({ action, params }) => action === 'RunInstances' && params.DryRun !== 'true')
    .map(({ at, params }) => ({ at, userData: Buffer.from(params.UserData, 'base64').toString() }));
}

/** The presigned URL in an Ignition pointer or an include, if there is one. */
export function presignedUrlIn(userData: Buffer | string) {
  const [url] = /http:[^\s"]+X-Amz-Signature=[^\s"]+/.exec(userData.toString()) ?? [];
  return url === undefined ? undefined : new URL(url);
}

/** Puts an object in a bucket of the caller's own. */
export async function putSource({ aws, account }: Rig, Key: string, Body: string | Buffer) {
  const Bucket = `installer-${account}`;
  await aws.s3.createBucket({ Bucket });
  await aws.s3.putObject({ Bucket, Key, Body: Buffer.from(Body) });
  return { object: { Bucket, Key }, bootstrap: { text: undefined, s3Uri: `s3://${Bucket}/${Key}` } };
}

/** For a machine whose data is its user data. */
export const inline = (...commands: string[]) => ({
  format: 'cloud-init',
  text: `#cloud-config\nruncmd:\n${commands.map((command) => `  - ${command}\n`).join('')}`,
});

/** The last command in the inline data of each launch that was sent. */
export const commandsLaunched = (rig: Rig) =>
  launchesSent(rig).map(({ userData }) => userData.trim().split('  - ').at(-1));
