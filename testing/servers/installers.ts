import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { runProcess } from './process.js';

const INSTALL_TIMEOUT_MS = 15 * 60_000;

export interface Installer {
  name: string;
  /** A program that must be on PATH for this installer to work. */
  needs?: string;
  /** Installs into `folder`, which does not exist yet, and returns the executable's path. */
  install: (folder: string) => Promise<string>;
}

export function condaInstallers(command: string, packages: string[]): Installer[] {
  return ['micromamba', 'mamba', 'conda'].map((manager) => ({
    name: manager,
    needs: manager,
    async install(folder) {
      const onlyCondaForge = ['--override-channels', '--channel', 'conda-forge'];
      const args = ['create', '--yes', '--quiet', '--prefix', folder, ...onlyCondaForge, ...packages];
      await runProcess(manager, args, INSTALL_TIMEOUT_MS);
      return join(folder, 'bin', command);
    },
  }));
}

export function pythonInstaller(command: string, packages: string[]): Installer {
  return {
    name: 'a Python virtual environment',
    needs: 'python3',
    async install(folder) {
      await runProcess('python3', ['-m', 'venv', folder], INSTALL_TIMEOUT_MS);
      await runProcess(join(folder, 'bin', 'pip'), ['install', '--quiet', ...packages], INSTALL_TIMEOUT_MS);
      return join(folder, 'bin', command);
    },
  };
}

export const temporalSdkInstaller: Installer = {
  name: "the Temporal SDK's download",
  async install(folder) {
    await mkdir(folder);
    // The SDK has no call that only downloads, so this starts a server and stops it again.
    const { TestWorkflowEnvironment } = await import('@temporalio/testing');
    const server = await TestWorkflowEnvironment.createLocal({
      server: { executable: { type: 'cached-download', downloadDir: folder } },
    });
    await server.teardown();
    const [executable = 'temporal'] = await readdir(folder);
    return join(folder, executable);
  },
};
