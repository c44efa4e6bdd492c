import { type Client, isGrpcServiceError, ServiceError } from '@temporalio/client';
import { ConnectionError, connectTemporal } from '../client/connection.js';
import { Millwright } from '../client/millwright.js';
import type { Hooks } from '../contract/schemas/requests.js';
import { CommandError, messageOf } from './exit.js';

const CONNECT_TIMEOUT = '4s';
const GRPC_NOT_FOUND = 5;

export interface Session {
  client: Client;
  millwright: Millwright;
  /** The flags that make this session serve hooks, as shell words, for the hint on how to resume. */
  hookWords?: string[];
  /** Set once this session serves the Kubernetes adapter. */
  adapterHooks?: Hooks;
  /** How many workflows have taken a key from `--key`. */
  keysTaken: number;
}

/** Runs `work` over a connection to Temporal, and puts trouble with the server into plain words. */
export async function withSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
  const client = await connect();
  const millwright = new Millwright({ client });
  try {
    await checkNamespace(client);
    return await work({ client, millwright, keysTaken: 0 });
  } catch (error) {
    throw asServerError(error) ?? error;
  } finally {
    await millwright.close();
    await client.connection.close();
  }
}

async function connect(): Promise<Client> {
  try {
    return await connectTemporal({ connection: { connectTimeout: CONNECT_TIMEOUT } });
  } catch (error) {
    if (!(error instanceof ConnectionError)) {
      throw new CommandError('InvalidSettings', `Temporal's settings cannot be used: ${messageOf(error)}`);
    }
    throw new CommandError('Unreachable', [
      `${error.message}: ${rootMessage(error)}.`,
      'Set TEMPORAL_ADDRESS to a running server, or run `millwright dev` and use the settings that it prints.',
    ]);
  }
}

/** Other calls report a missing namespace as a missing workflow. Other errors are left for those calls to report. */
async function checkNamespace({ workflowService, options: { namespace } }: Client): Promise<void> {
  await workflowService.describeNamespace({ namespace }).catch((error: unknown) => {
    if (!isGrpcServiceError(error) || (error.code as number) !== GRPC_NOT_FOUND) return;
    throw new CommandError('Unreachable', `Temporal has no namespace "${namespace}". Check TEMPORAL_NAMESPACE.`);
  });
}

export function asServerError(error: unknown, advice: string[] = []): CommandError | undefined {
  return error instanceof ServiceError || isGrpcServiceError(error)
    ? new CommandError('Unreachable', [`A call to Temporal failed: ${rootMessage(error)}`, ...advice])
    : undefined;
}

function rootMessage(error: unknown): string {
  return error instanceof Error && error.cause ? rootMessage(error.cause) : messageOf(error);
}
