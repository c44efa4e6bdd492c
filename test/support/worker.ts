export { CLI, spawnWorker, type WorkerProcess as Worker } from '../../testing/servers/worker.js';
