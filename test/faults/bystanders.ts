import assert from 'node:assert/strict';
import { toTagList } from '../../activities/aws/tags.js';
import { secretPrefix } from '../../model/stored-names.js';
import { factTags } from '../../model/tags.js';
import { launchForeign, tagsOf } from '../support/account.js';
import type { Rig } from '../support/rig.js';

/** Instances and data that look as much like a machine's own as anything can without being so. */
export async function makeBystanders({ aws }: Rig) {
  const InstanceIds = [await launchForeign(aws), await launchForeign(aws), await launchForeign(aws)];
  const look = async () =>
    (await aws.ec2.describeInstances({ InstanceIds })).Reservations.map(({ Instances: [instance] }) => ({
      state: instance.State.Name,
      tags: tagsOf(instance),
    }));

  /** Dresses them up for one machine. The function that it returns fails if any has been touched since. */
  return async function standBeside(cluster: string, machine: string) {
    const incarnation = 'bystander';
    const owners = [
      { cluster: `${cluster}-2`, machine, incarnation },
      { cluster, machine: `${machine}0`, incarnation },
    ];
    const facts = { token: `${incarnation}-0`, role: 'node', digest: '', ttlMs: 0, extras: [] };
    const tags = [
      ...owners.map((owner, index) => factTags({ ...owner, ...facts, instanceId: InstanceIds[index] })),
      // A copy, which has the machine's own tags.
      { [`kubernetes.io/cluster/${cluster}`]: 'owned', ...factTags({ cluster, machine, incarnation, ...facts }) },
    ];
    for (const [index, id] of InstanceIds.entries()) {
      await aws.ec2.createTags({ Resources: [id], Tags: toTagList({ Name: machine, ...tags[index] }) });
    }
    const SecretId = `${secretPrefix('secrets-manager', owners[0])}/0`;
    const Name = `${secretPrefix('ssm-parameter-store', owners[1])}/0`;
    await aws.secrets.createSecret({ Name: SecretId, SecretString: 'theirs' });
    await aws.ssm.putParameter({ Name, Value: 'theirs', Type: 'String' });
    const before = await look();

    return async function checkUntouched() {
      assert.deepEqual(await look(), before, 'a bystander was changed');
      await aws.ec2.deleteTags({ Resources: InstanceIds, Tags: [{ Key: `kubernetes.io/cluster/${cluster}` }] });
      assert.equal((await aws.secrets.getSecretValue({ SecretId })).SecretString, 'theirs');
      await aws.secrets.deleteSecret({ SecretId, ForceDeleteWithoutRecovery: true });
      // This throws if the parameter has gone.
      await aws.ssm.deleteParameter({ Name });
    };
  };
}
