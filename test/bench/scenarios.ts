import { execSync } from 'node:child_process';
import { asBatch, besideRelease, oneByOne, paced, pacedOpenTofu, resume, single, unpaced } from './machines.js';
import { migration } from './migration.js';
import { poolBesideOpenTofu, pools } from './pools.js';
import { reads } from './reads.js';
import { watch } from './watch.js';

/** Its hosts need root, and a network namespace of their own. */
const onKubernetes = () => execSync('KUBERNETES_BENCH=1 npm run test:kubernetes', { stdio: 'inherit' });

/** These run when none is named. */
export const USUAL = {
  batch: ['60 machines under limits: createMachines and deleteCluster', () => paced(asBatch)],
  separate: ['60 machines under limits: a createMachine and a deleteMachine each', () => paced(oneByOne)],
  single: ['One machine at a time, no limits or delays', single],
  resume: ['A worker is killed in mid-batch', resume],
  pool: ['Pools of 100 and 1,000 under limits', pools],
  100: ['100 machines, no limits or delays', () => unpaced(100)],
};

/** Each of these takes minutes, or measures another program. */
export const ON_REQUEST = {
  1000: ['1,000 machines, no limits or delays', () => unpaced(1000)],
  scale: ['100 and 1,000 machines beside release 0.3.0, no limits or delays', besideRelease],
  reads: ['Every call and command that only reads, on 10, 1,000 and 5,000 instances', reads],
  watch: ['Spot notices, and clusters that have nothing to heal', watch],
  migration: ["A new worker moves 1,000 of release 0.3.0's records", migration],
  kubernetes: ['Three masters and two nodes on real Kubernetes, beside release 0.3.0', onKubernetes],
  'batch-0.3.0': ['60 machines under limits: release 0.3.0', () => paced(asBatch, { isRelease: true })],
  'pool-0.3.0': ['Pools of 100 and 1,000 under limits: release 0.3.0', () => pools({ isRelease: true })],
  'tofu-10': ['60 machines under limits: OpenTofu, parallelism 10', () => pacedOpenTofu(10)],
  'tofu-60': ['60 machines under limits: OpenTofu, parallelism 60', () => pacedOpenTofu(60)],
  'tofu-pool': ['300 nodes under limits: a pool, and OpenTofu', poolBesideOpenTofu],
};
