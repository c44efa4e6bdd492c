export type { DryRun } from '../activities/requests/dry-run.js';
export { type ActivityOptions, createActivities, dryRun, workflowBundlePath } from './engine.js';
export { recommendedWorkerOptions, runWorker } from './run.js';
export { registerSearchAttributes } from './search-attributes.js';
export { SettingsError } from './settings.js';
