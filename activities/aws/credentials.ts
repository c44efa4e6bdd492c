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

/** Without this mark each SDK client keeps a copy of its own, and signs with it until five minutes before it expires. */
function shared(provider: CredentialsProvider): CredentialsProvider {
  return Object.assign(provider, { memoized: true });
}

/** The worker's own. Most of the SDK's sources ignore `forceRefresh`, so asking again takes a new chain of them. */
export function ownCredentials(region: string): CredentialsProvider {
  const newChain = (): CredentialsProvider => defaultProvider({ ignoreCache: true, clientConfig: { region } });
  let chain = newChain();
  return shared(async (options) => {
    if (!options?.forceRefresh) return chain(options);
    const renewed = newChain();
    const credentials = await renewed();
    chain = renewed;
    return credentials;
  });
}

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

  return shared((options) => {
    const isDue = Date.now() >= (options?.forceRefresh ? expiresAt - AS_GOOD_AS_NEW_MS : refreshAt);
    return current && !isDue ? current : (current = assume());
  });
}
