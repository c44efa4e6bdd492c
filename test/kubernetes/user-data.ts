import { dirname } from 'node:path';
import { parse } from 'yaml';
import type { Aws } from '../support/account.js';
import { fetchedDataOf } from '../support/kubeadm-machines.js';

/** Stands in for the fetcher and for cloud-init, which the boot tests run: the instance's cloud-config, as a script. */
export async function bootScriptOf(aws: Aws, instanceId: string, variables: Record<string, string>) {
  const template = await fetchedDataOf({ aws }, instanceId);
  const { write_files: files = [], runcmd = [] } = parse(
    template.replace(/\{\{ (\S+) \}\}/g, (_, name) => variables[name]),
  );
  const writes = files.map(({ path, content, encoding, permissions = '0644' }) => {
    const base64 = encoding === 'b64' ? content : Buffer.from(content).toString('base64');
    return `mkdir -p ${dirname(path)}; echo ${base64} | base64 -d >${path}; chmod ${permissions} ${path}`;
  });
  return [...writes, ...runcmd].join('\n');
}
