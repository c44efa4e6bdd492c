import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Image } from './images.js';

const POWER_ON = fileURLToPath(new URL('./power-on.sh', import.meta.url));

export interface Run {
  succeeded: boolean;
  output: string;
}

/** A disposable Debian system. Its disk holds only what was written since the image was built. */
export class Guest {
  private readonly folder = mkdtempSync(join(tmpdir(), 'millwright-guest-'));

  constructor(private readonly image: Image) {}

  run(script: string, environment: Record<string, string> = {}): Promise<Run> {
    const variables = Object.entries(environment).map(([name, value]) => `${name}=${value}`);
    return new Promise((resolve) => {
      execFile('sh', [POWER_ON, this.image.path, this.folder, script, ...variables], (error, stdout, stderr) =>
        resolve({ succeeded: !error, output: stdout + stderr }),
      );
    });
  }

  write(path: string, content: string | Buffer, mode?: number): void {
    mkdirSync(dirname(this.onDisk(path)), { recursive: true });
    writeFileSync(this.onDisk(path), content, { mode });
  }

  read(path: string): string | undefined {
    return existsSync(this.onDisk(path)) ? readFileSync(this.onDisk(path), 'utf8') : undefined;
  }

  /** What every boot so far wrote to /dev/console. */
  console(): string {
    return readFileSync(join(this.folder, 'console'), 'utf8');
  }

  mode(path: string): number {
    return statSync(this.onDisk(path)).mode & 0o777;
  }

  destroy(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }

  private onDisk(path: string): string {
    return join(this.folder, 'disk', path);
  }
}
