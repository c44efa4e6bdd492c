import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export interface Datasource {
  /** Its folder's name. */
  label: string;
  /** As `datasource_list` names it. */
  name: string;
  /** Absent for one that cloud-init ships. */
  code?: Buffer;
}

export const STOCK: Datasource = { label: 'stock', name: 'Ec2' };

const OWN_FOLDER = fileURLToPath(new URL('./datasources', import.meta.url));

/** One for each subfolder of `BOOT_DATASOURCES`, or else the project's own. */
export function customDatasources(): Datasource[] {
  const root = resolve(process.env.BOOT_DATASOURCES || OWN_FOLDER);
  const folders = readdirSync(root, { withFileTypes: true }).filter((entry) => !entry.isFile());
  if (folders.length === 0)
    throw new Error(`BOOT_DATASOURCES: ${root} has no subfolder. Give each datasource its own.`);

  return folders.map(({ name: label }) => {
    const [file, ...others] = readdirSync(join(root, label)).filter((name) => /^DataSource\w+\.py$/.test(name));
    if (!file || others.length > 0) {
      throw new Error(`BOOT_DATASOURCES: ${join(root, label)} must hold exactly one file named DataSource<Name>.py.`);
    }
    return { label, name: file.slice('DataSource'.length, -'.py'.length), code: readFileSync(join(root, label, file)) };
  });
}
