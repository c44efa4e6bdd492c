import { existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { DUMMY_AWS_SETTINGS, isolatedEnvironment } from '../../testing/servers/environment.js';
import { startProcess } from '../../testing/servers/process.js';
import { IMAGE, REGION } from '../support/account.js';
import { createThenDelete, PACED, SMALL_CONFIG } from './figures.js';
import { onFreshStage, type Stage } from './stage.js';

/** conda-forge's opentofu and terraform-provider-aws, which need no download. */
function findOpenTofu() {
  const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'tofu'));
  const command = onPath.find(existsSync);
  const plugins = command && join(realpathSync(command), '../../plugins');
  return plugins && existsSync(plugins) ? { command, plugins } : undefined;
}

function configuration(subnets: string[], count: number, objects: number) {
  const skipped = ['metadata_api_check', 'credentials_validation', 'requesting_account_id'];
  const pointer = {
    source: 's3://${aws_s3_bucket.data.id}/${aws_s3_object.config[count.index % ' + objects + '].key}',
  };
  return {
    terraform: { required_providers: { aws: { source: 'registry.terraform.io/hashicorp/aws' } } },
    provider: {
      aws: {
        region: REGION,
        s3_use_path_style: true,
        ...Object.fromEntries(skipped.map((it) => [`skip_${it}`, true])),
      },
    },
    resource: {
      aws_s3_bucket: { data: { bucket: 'bench-data' } },
      aws_s3_object: {
        config: {
          count: objects,
          bucket: '${aws_s3_bucket.data.id}',
          key: 'node/m${count.index}',
          source: 'config.ign',
        },
      },
      aws_instance: {
        machine: {
          count,
          ami: IMAGE,
          instance_type: 'm5.large',
          subnet_id: `\${element(${JSON.stringify(subnets)}, count.index)}`,
          user_data: JSON.stringify({ ignition: { version: '3.2.0', config: { merge: [pointer] } } }),
          tags: { Name: 'm${count.index}' },
        },
      },
    },
  };
}

/** The same work as Millwright's: a bucket, an instance for each machine, and an object for each or one for a pool. */
async function prepareOpenTofu(stage: Stage, count: number, asPool: boolean) {
  const subnets = stage.network.subnets.map(({ id }) => id);
  const wanted = asPool ? configuration(subnets, count, 1) : configuration(subnets.slice(0, 1), count, count);
  const { command, plugins } = findOpenTofu();
  const cwd = mkdtempSync(join(tmpdir(), 'millwright-bench-'));
  const settingsFile = join(cwd, 'tofurc');
  writeFileSync(
    settingsFile,
    `provider_installation {\n filesystem_mirror {\n path = ${JSON.stringify(plugins)}\n }\n}\n`,
  );
  writeFileSync(join(cwd, 'main.tf.json'), JSON.stringify(wanted));
  writeFileSync(join(cwd, 'config.ign'), SMALL_CONFIG);
  const env = isolatedEnvironment({
    ...DUMMY_AWS_SETTINGS,
    AWS_ENDPOINT_URL: stage.proxy.endpoint,
    TF_CLI_CONFIG_FILE: settingsFile,
  });

  async function tofu(...args: string[]) {
    const run = startProcess(command, [...args, '-no-color'], { cwd, env });
    if ((await run.exited).code !== 0) throw new Error(`tofu ${args[0]} failed:\n${run.output().slice(-3000)}`);
  }
  await tofu('init');
  return { tofu, remove: () => rmSync(cwd, { recursive: true }) };
}

/** Gives nothing if OpenTofu is not installed. */
export async function runOpenTofu(count: number, { parallelism, asPool = false }) {
  if (!findOpenTofu()) {
    console.log("Not run: put the bin folder of conda-forge's opentofu and terraform-provider-aws on PATH.");
    return undefined;
  }
  return onFreshStage({}, async (stage) => {
    const { tofu, remove } = await prepareOpenTofu(stage, count, asPool);
    const step = (verb: string) => () => tofu(verb, '-auto-approve', `-parallelism=${parallelism}`);
    stage.proxy.configure(PACED);
    return createThenDelete(stage, count, { create: step('apply'), delete: step('destroy') }).finally(remove);
  });
}
