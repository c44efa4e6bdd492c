import { createHash } from 'node:crypto';
import type { Stack } from './stack.js';

interface PointerConfig {
  ignition: { config: { merge: [{ source: string; verification: { hash: string } }] } };
}

/** Does what Ignition does at boot: reads the user data, follows its pointer, and checks the hash. */
export async function bootFrom(
  { aws, proxy }: Stack,
  InstanceId: string,
): Promise<{ userData: Buffer; config: Buffer }> {
  const { UserData } = await aws.ec2.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
  const userData = Buffer.from(UserData?.Value ?? '', 'base64');
  const [{ source, verification }] = (JSON.parse(userData.toString()) as PointerConfig).ignition.config.merge;
  if (new URL(source).origin !== proxy.endpoint) throw new Error('The user data points outside the emulator.');

  const response = await fetch(source);
  if (!response.ok) throw new Error(`The URL in the user data answered ${response.status}.`);
  const config = Buffer.from(await response.arrayBuffer());
  if (verification.hash !== `sha512-${createHash('sha512').update(config).digest('hex')}`) {
    throw new Error('The config does not match the hash in the user data.');
  }
  return { userData, config };
}
