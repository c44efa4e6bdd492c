import { DeleteSecretCommand, paginateListSecrets, PutSecretValueCommand } from '@aws-sdk/client-secrets-manager';
import { DeleteParameterCommand, paginateDescribeParameters, PutParameterCommand } from '@aws-sdk/client-ssm';
import type { SecretStore } from '../../contract/bootstrap.js';
import type { Engine } from './engine.js';

export interface StoredChunk {
  name: string;
  remove: () => Promise<unknown>;
  overwrite: (content: Buffer) => Promise<unknown>;
}

/** What the emulator holds for a machine, by name. */
export async function storedChunks({ aws }: Engine, store: SecretStore, machine: string): Promise<StoredChunk[]> {
  const list = store === 'secrets-manager' ? secrets : parameters;
  return (await list(aws, `/${machine}/`)).sort((a, b) => a.name.localeCompare(b.name));
}

async function secrets({ secrets: client }: Engine['aws'], namePart: string): Promise<StoredChunk[]> {
  const names: string[] = [];
  for await (const { SecretList = [] } of paginateListSecrets({ client }, {})) {
    names.push(...SecretList.map(({ Name }) => Name!).filter((name) => name.includes(namePart)));
  }
  return names.map((name) => ({
    name,
    remove: () => client.send(new DeleteSecretCommand({ SecretId: name, ForceDeleteWithoutRecovery: true })),
    overwrite: (content) => client.send(new PutSecretValueCommand({ SecretId: name, SecretBinary: content })),
  }));
}

async function parameters({ ssm: client }: Engine['aws'], namePart: string): Promise<StoredChunk[]> {
  const names: string[] = [];
  const ParameterFilters = [{ Key: 'Name', Option: 'Contains', Values: [namePart] }];
  for await (const { Parameters = [] } of paginateDescribeParameters({ client }, { ParameterFilters })) {
    names.push(...Parameters.map(({ Name }) => Name!));
  }
  return names.map((name) => ({
    name,
    remove: () => client.send(new DeleteParameterCommand({ Name: name })),
    overwrite: (content) =>
      client.send(
        new PutParameterCommand({
          Name: name,
          Value: content.toString('base64'),
          Type: 'SecureString',
          Overwrite: true,
        }),
      ),
  }));
}
