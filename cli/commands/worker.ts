import { runWorker, SettingsError } from '../../worker/index.js';
import { CommandError } from '../exit.js';

export async function worker(): Promise<void> {
  try {
    await runWorker();
  } catch (error) {
    throw error instanceof SettingsError ? new CommandError('InvalidSettings', error.message.split('\n')) : error;
  }
}
