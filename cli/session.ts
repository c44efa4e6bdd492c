import { type Client, isGrpcServiceError, NamespaceNotFoundError, ServiceError } from '@temporalio/client';
import { connectTemporal, ConnectionError } from '../client/connection.js';
import { Millwright } from '../client/millwright.js';
import { CommandError, messageOf } from './exit.js';

const CONNECT_TIMEOUT = '4s';

export interface Session {
  client: Client;
  millwright: Millwright;
}

/** Runs `work` over a connection to Temporal, and puts trouble with the server into plain words. */
export async function withSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
  const client = await connect();
  try {
    return await work({ client, millwright: new Millwright({ client }) });
  } catch (error) {
    throw serverTrouble(error) ?? error;
  } finally {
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

export function serverTrouble(error: unknown, advice: string[] = []): CommandError | undefined {
  if (error instanceof NamespaceNotFoundError) {
    return new CommandError('Unreachable', `Temporal has no namespace "${error.namespace}". Check TEMPORAL_NAMESPACE.`);
  }
  return error instanceof ServiceError || isGrpcServiceError(error)
    ? new CommandError('Unreachable', [`A call to Temporal failed: ${rootMessage(error)}`, ...advice])
    : undefined;
}

function rootMessage(error: unknown): string {
  return error instanceof Error && error.cause ? rootMessage(error.cause) : messageOf(error);
}
