import {
  DeleteParametersCommand,
  DescribeParametersCommand,
  paginateDescribeParameters,
  PutParameterCommand,
} from '@aws-sdk/client-ssm';
import { inGroupsOf } from '../../contract/core/lists.js';
import { resourceIds } from '../../model/resources.js';
import { endpointOf } from '../aws/clients.js';
import { collect } from '../aws/batches.js';
import { ignoring } from '../aws/errors.js';
import { toTagList } from '../aws/tags.js';
import { type ChunkStore, tryEach } from './chunk-store.js';

const NAMES_IN_A_DELETE = 10;

export const parameterStore: ChunkStore = {
  id: 'ssm-parameter-store',
  kind: 'parameter',

  async put(aws, Name, chunk, tags) {
    // AWS refuses Overwrite together with tags. Names are never reused, so an existing one is from an earlier try.
    const command = new PutParameterCommand({
      Name,
      Type: 'SecureString',
      Value: chunk.toString('base64'),
      Tags: toTagList(tags),
    });
    await aws.clients.ssm.send(command).catch(ignoring('ParameterAlreadyExists'));
  },

  remover:
    ({ aws, parts }, parameters) =>
    async () => {
      const remaining = resourceIds(parameters).filter((name) => !parts.has(name));
      await tryEach(inGroupsOf(NAMES_IN_A_DELETE, remaining), async (Names) => {
        const reply = await aws.clients.ssm.send(new DeleteParametersCommand({ Names })).catch(ignoring('not-found'));
        for (const name of Names) {
          parts.set(name, { outcome: reply?.DeletedParameters?.includes(name) ? 'deleted' : 'already-gone' });
        }
      });
      return 'deleted';
    },

  async list(aws, prefix) {
    const ParameterFilters = [{ Key: 'Name', Option: 'BeginsWith', Values: [prefix] }];
    const parameters = await collect(
      paginateDescribeParameters({ client: aws.clients.ssm }, { ParameterFilters, MaxResults: 50 }),
      ({ Parameters }) => Parameters,
    );
    return parameters.map(({ Name = '' }) => Name);
  },

  endpoint: (aws) => endpointOf(new DescribeParametersCommand({}), (command) => aws.clients.offline.ssm.send(command)),
};
