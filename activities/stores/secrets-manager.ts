import {
  CreateSecretCommand,
  DeleteSecretCommand,
  ListSecretsCommand,
  paginateListSecrets,
} from '@aws-sdk/client-secrets-manager';
import { resourceIds } from '../../model/resources.js';
import { sha256 } from '../../planning/digest.js';
import { endpointOf } from '../aws/clients.js';
import { collect } from '../aws/batches.js';
import { ignoring } from '../aws/errors.js';
import { toTagList } from '../aws/tags.js';
import { type ChunkStore, tryEach } from './chunk-store.js';

export const secretsManager: ChunkStore = {
  id: 'secrets-manager',
  kind: 'secret',

  async put(aws, Name, chunk, tags) {
    const input = { Name, SecretBinary: chunk, ClientRequestToken: sha256(Name), Tags: toTagList(tags) };
    await aws.clients.secrets.send(new CreateSecretCommand(input)).catch(ignoring('ResourceExistsException'));
  },

  remover:
    ({ aws, parts }, secrets) =>
    async () => {
      const remaining = resourceIds(secrets).filter((name) => !parts.has(name));
      await tryEach(remaining, async (SecretId) => {
        const command = new DeleteSecretCommand({ SecretId, ForceDeleteWithoutRecovery: true });
        const deleted = await aws.clients.secrets.send(command).catch(ignoring('not-found'));
        parts.set(SecretId, { outcome: deleted ? 'deleted' : 'already-gone' });
      });
      return 'deleted';
    },

  async list(aws, prefix) {
    const Filters = [{ Key: 'name' as const, Values: [prefix] }];
    const secrets = await collect(
      paginateListSecrets({ client: aws.clients.secrets }, { Filters, MaxResults: 100 }),
      ({ SecretList }) => SecretList,
    );
    return secrets.filter(({ DeletedDate }) => !DeletedDate).map(({ Name = '' }) => Name);
  },

  endpoint: (aws) => endpointOf(new ListSecretsCommand({}), (command) => aws.clients.offline.secrets.send(command)),
};
