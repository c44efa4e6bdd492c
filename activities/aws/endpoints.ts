import type { STSClient } from '@aws-sdk/client-sts';

interface HttpRequest {
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
}

/** Where the SDK would send the command, with its partition, FIPS and endpoint settings. Nothing is sent. */
export async function endpointOf<Command extends { middlewareStack: unknown }>(
  command: Command,
  send: (command: Command) => Promise<unknown>,
): Promise<string> {
  let endpoint = '';
  (command.middlewareStack as STSClient['middlewareStack']).add(
    () => (args) => {
      const { protocol, hostname, port, path } = args.request as HttpRequest;
      endpoint = `${protocol}//${hostname}${port ? `:${port}` : ''}${path}`;
      return Promise.resolve({ output: { $metadata: {} }, response: {} });
    },
    { step: 'build', priority: 'high' },
  );
  await send(command);
  return endpoint;
}
