/** A path that does not exist. /dev/null will not do, since Temporal's settings loader throws on an empty file. */
const NO_FILE = '/nonexistent/millwright';

/** Variables that could lead a process to a real account, a real Temporal or a host other than loopback. */
const OUTSIDE_INFLUENCE = /^(AWS_|TEMPORAL_|MILLWRIGHT_(?!CACHE_DIR$)|MOTO_)|_PROXY$/i;

interface LocalStackSettings {
  temporalAddress: string;
  awsEndpoint: string;
  sealKey: string;
}

/** Dummy keys, with every other source of credentials turned off. */
export const DUMMY_AWS_SETTINGS = {
  AWS_ACCESS_KEY_ID: 'local',
  AWS_SECRET_ACCESS_KEY: 'local',
  AWS_REGION: 'us-east-1',
  // Version 1 of the AWS CLI ignores AWS_REGION.
  AWS_DEFAULT_REGION: 'us-east-1',
  AWS_CONFIG_FILE: NO_FILE,
  AWS_SHARED_CREDENTIALS_FILE: NO_FILE,
  AWS_EC2_METADATA_DISABLED: 'true',
};

/** The settings that point a worker, a client or the AWS CLI at the local stack. */
export function localEnvironment(stack: LocalStackSettings): Record<string, string> {
  return {
    TEMPORAL_ADDRESS: stack.temporalAddress,
    TEMPORAL_NAMESPACE: 'default',
    TEMPORAL_CONFIG_FILE: NO_FILE,
    AWS_ENDPOINT_URL: stack.awsEndpoint,
    ...DUMMY_AWS_SETTINGS,
    MILLWRIGHT_SEAL_KEYS: stack.sealKey,
  };
}

/** This process's environment with `settings` in place of the user's own credentials, profiles and endpoints. */
export function isolatedEnvironment(settings: Record<string, string>): NodeJS.ProcessEnv {
  const harmless = Object.entries(process.env).filter(([name]) => !OUTSIDE_INFLUENCE.test(name));
  return { ...Object.fromEntries(harmless), ...settings };
}
