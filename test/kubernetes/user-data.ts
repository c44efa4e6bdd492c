import { dirname } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parse } from 'yaml';
import { type Aws, userDataOf } from '../support/account.js';

/** Stands in for the fetcher and for cloud-init, which the boot tests run: the instance's cloud-config, as a script. */
export async function bootScriptOf(aws: Aws, instanceId: string, variables: Record<string, string>) {
  const template = await fetchData(aws, (await userDataOf(aws, instanceId)).toString());
  const { write_files: files = [], runcmd = [] } = parse(
    template.replace(/\{\{ (\S+) \}\}/g, (_, name) => variables[name]),
  );
  const writes = files.map(({ path, content, encoding, permissions = '0644' }) => {
    const base64 = encoding === 'b64' ? content : Buffer.from(content).toString('base64');
    return `mkdir -p ${dirname(path)}; echo ${base64} | base64 -d >${path}; chmod ${permissions} ${path}`;
  });
  return [...writes, ...runcmd].join('\n');
}

async function fetchData({ secrets }: Aws, userData: string) {
  const { prefix, count } = JSON.parse(/^\{"store".*$/m.exec(userData)[0]);
  const chunks = [];
  for (let index = 0; index < count; index++)
    chunks.push((await secrets.getSecretValue({ SecretId: `${prefix}/${index}` })).SecretBinary);
  return gunzipSync(Buffer.concat(chunks)).toString();
}
