import { AssumeRoleCommand, type STSClient } from '@aws-sdk/client-sts';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import type { Cluster } from '../../contract/schemas/cluster.js';

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export type CredentialsProvider = (options?: { forceRefresh?: boolean }) => Promise<Credentials>;

/** Tells the SDK not to cache. Otherwise each client signs with its own copy until five minutes before expiry. */
function uncached(provider: CredentialsProvider): CredentialsProvider {
  return Object.assign(provider, { memoized: true });
}

/** The worker's own credentials. Most of the SDK's sources ignore `forceRefresh`, so a refresh builds a new chain. */
export function ownCredentials(region: string): CredentialsProvider {
  const newChain = (): CredentialsProvider => defaultProvider({ ignoreCache: true, clientConfig: { region } });
  let chain = newChain();
  return uncached(async (options) => {
    if (!options?.forceRefresh) return chain(options);
    const renewed = newChain();
    const credentials = await renewed();
    chain = renewed;
    return credentials;
  });
}

/** A role's session lasts an hour, so a forced refresh is skipped while this much is left. */
const AS_GOOD_AS_NEW_MS = 59 * 60_000;

/** Renews the role's credentials halfway through their life, because a presigned URL expires when they do. */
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

  return uncached((options) => {
    const isDue = Date.now() >= (options?.forceRefresh ? expiresAt - AS_GOOD_AS_NEW_MS : refreshAt);
    return current && !isDue ? current : (current = assume());
  });
}
