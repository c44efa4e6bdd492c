import { generateKey } from '../../sealing/keys.js';
import { print } from '../output/terminal.js';

export function keygen(): void {
  print(generateKey());
}
