import { AssumeRoleCommand, type STSClient } from '@aws-sdk/client-sts';
import type { Cluster } from '../../contract/schemas/cluster.js';

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export type CredentialsProvider = (options?: { forceRefresh?: boolean }) => Promise<Credentials>;

/** A role's session lasts an hour, so a new one would gain next to nothing on one with this much left. */
const AS_GOOD_AS_NEW_MS = 59 * 60_000;

/** A role's credentials are renewed halfway through their life, because a presigned URL dies with them. */
export function assumeRole(sts: STSClient, identity: NonNullable<Cluster['identity']>): CredentialsProvider {
  const input = { RoleArn: identity.roleArn, ExternalId: identity.externalId, RoleSessionName: 'millwright' };
  let current: Promise<Credentials> | undefined;
  let refreshAt = Infinity;
  let expiresAt = Infinity;

  async function assume(): Promise<Credentials> {
    refreshAt = expiresAt = Infinity;
    try {
      const { Credentials: granted } = await sts.send(new AssumeRoleCommand(input));
      expiresAt = granted?.Expiration?.getTime() ?? 0;
      refreshAt = (Date.now() + expiresAt) / 2;
      return {
        accessKeyId: granted?.AccessKeyId ?? '',
        secretAccessKey: granted?.SecretAccessKey ?? '',
        sessionToken: granted?.SessionToken,
        expiration: granted?.Expiration,
      };
    } catch (error) {
      current = undefined;
      throw error;
    }
  }

  const provider: CredentialsProvider = (options) => {
    const isDue = Date.now() >= (options?.forceRefresh ? expiresAt - AS_GOOD_AS_NEW_MS : refreshAt);
    return current && !isDue ? current : (current = assume());
  };
  // Without this mark each SDK client keeps a copy of its own, and signs with it until five minutes before it expires.
  return Object.assign(provider, { memoized: true });
}
