import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export default function requireLoopbackOnly(): void {
  execFileSync('sh', [fileURLToPath(new URL('./require-loopback.sh', import.meta.url))]);
}
