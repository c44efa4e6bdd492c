import type { Command } from 'commander';
import { generateKey } from '../sealing/keys.js';
import { FAULT_EXAMPLES, faultFlags } from './faults.js';
import { duration, port, wholeNumber } from './flag-values.js';
import {
  authorFlags,
  clusterFlags,
  deleteFlags,
  deleteHookFlags,
  dryRunFlag,
  flag,
  type FlagList,
  followFlags,
  hookFlags,
  hookTimeoutFlag,
  machineFlags,
  namedFlags,
  outputFlags,
  paceFlags,
  rolloutFlags,
  SERVING_FLAG_NAMES,
  servingFlags,
  specFlags,
  waitFlags,
  writeFlags,
  yesFlag,
} from './flags.js';
import { print } from './output/terminal.js';

interface CommandDefinition {
  usage: string;
  summary: string;
  flags?: FlagList;
  examples: string[];
  /** A command's code is imported only when it runs, so that `--help` answers at once. */
  load: () => Promise<(flags: never, args: string[], program: Command) => Promise<void> | void>;
}

const limitFlag = flag('--limit <count>', 'how many to show', wholeNumber).default(50);
const pruneFlag = flag('--prune', 'delete the machines and pools that the files do not name');
const allowReplaceFlag = flag('--allow-replace', 'give machines new instances where a change needs that');
const takeOverFlag = flag('--take-over', 'manage the cluster from this Temporal namespace, although another does now');

/** Every command, under its heading in `--help`. */
export const COMMANDS: Record<string, CommandDefinition[]> = {
  'Create and change:': [
    {
      usage: 'create [name...]',
      summary: 'Create machines and pools, and wait until they run',
      flags: [
        flag('--on-failure <action>', 'for the other machines, if one fails').choices(['keep', 'rollback']),
        flag('--dry-run', 'show what would be launched, with your own AWS credentials; change nothing'),
        specFlags,
        writeFlags,
      ],
      examples: [
        'create -f request.json',
        'create -f cluster-api/ --bootstrap prod-bootstrap=bootstrap.ign --bootstrap master.ign',
        'create node-0 node-1 -f cluster.yaml template.yaml --bootstrap join.yaml --dry-run',
      ],
      load: async () => (await import('./commands/create.js')).create,
    },
    {
      usage: 'plan [name...]',
      summary: 'Show what an apply would change, field by field',
      flags: [
        pruneFlag,
        takeOverFlag,
        flag('--exit-code', 'exit 4 if anything would change'),
        flag('--out <file>', 'save the request and its changes, for apply --plan'),
        flag('--show <file>', 'print the changes that --out saved, with no other files and no connection'),
        specFlags,
        rolloutFlags,
        paceFlags,
        hookFlags,
        followFlags,
      ],
      examples: ['plan -f cluster-api/', 'plan -f cluster-api/ --prune --exit-code --out plan.json'],
      load: async () => (await import('./commands/apply.js')).plan,
    },
    {
      usage: 'apply [name...]',
      summary: 'Show the plan, ask, and carry it out',
      flags: [
        yesFlag,
        pruneFlag,
        flag('--plan <file>', 'carry out what plan --out saved, with no other files and no question'),
        allowReplaceFlag,
        takeOverFlag,
        specFlags,
        rolloutFlags,
        paceFlags,
        hookFlags,
        writeFlags,
      ],
      examples: [
        'apply -f cluster-api/',
        'apply -f cluster-api/ --allow-replace --kubeconfig admin.conf',
        'apply --plan plan.json',
      ],
      load: async () => (await import('./commands/apply.js')).apply,
    },
    {
      usage: 'replace <name>',
      summary: "Swap a machine's instance, or a pool's members, for new ones",
      flags: [clusterFlags, machineFlags, rolloutFlags, paceFlags, hookFlags, writeFlags],
      examples: [
        'replace prod-master-1 -f cluster-api/ --kubeconfig admin.conf',
        'replace workers --bootstrap join.yaml',
      ],
      load: async () => (await import('./commands/change.js')).replace,
    },
    {
      usage: 'scale <pool>',
      summary: "Set the number of a pool's members",
      flags: [
        flag('--replicas <count>', 'how many members it is to have', wholeNumber).makeOptionMandatory(),
        clusterFlags,
        rolloutFlags,
        hookFlags,
        writeFlags,
      ],
      examples: ['scale workers --replicas 50', 'scale workers --replicas 3 --before-delete ./drain.sh'],
      load: async () => (await import('./commands/change.js')).scale,
    },
    {
      usage: 'hooks',
      summary: 'Have a cluster remember hooks, and serve them',
      flags: [
        flag('--forget', "forget the cluster's hooks, and serve none").conflicts(SERVING_FLAG_NAMES),
        servingFlags(),
        hookTimeoutFlag,
        clusterFlags,
        authorFlags,
        outputFlags,
      ],
      examples: ['hooks --cluster prod --region us-west-2 --kubeconfig admin.conf', 'hooks -f cluster-api/ --forget'],
      load: async () => (await import('./commands/change.js')).hooks,
    },
  ],

  'Steer healing:': [
    {
      usage: 'pause',
      summary: 'Stop healing and rolls, and refuse applies',
      flags: [clusterFlags, writeFlags],
      examples: ['pause --cluster prod --region us-west-2 --reason "Freeze for the launch"'],
      load: async () => (await import('./commands/healing.js')).pause,
    },
    {
      usage: 'resume',
      summary: 'End a pause',
      flags: [clusterFlags, writeFlags],
      examples: ['resume --cluster prod --region us-west-2'],
      load: async () => (await import('./commands/healing.js')).resume,
    },
    {
      usage: 'report-disruption <instance>',
      summary: 'Say that an instance must go, by its id',
      flags: [
        flag('--reason <text>', 'what is wrong with it').makeOptionMandatory(),
        flag(
          '--deadline <time>',
          'when it ends whatever anyone does, as 2027-01-31T12:00:00Z; a node is drained at once',
        ),
        clusterFlags,
        flag('--by <who>', "who reports it (default: MILLWRIGHT_ACTOR, then the user's name)"),
        waitFlags,
      ],
      examples: ['report-disruption i-0123456789abcdef0 --reason "Its disk is failing" -f cluster.yaml'],
      load: async () => (await import('./commands/healing.js')).reportDisruption,
    },
  ],

  'Save and restore etcd:': [
    {
      usage: 'snapshot',
      summary: 'Save etcd now',
      flags: [clusterFlags, writeFlags],
      examples: ['snapshot -f cluster/ --reason "Before the migration"'],
      load: async () => (await import('./commands/snapshots.js')).snapshot,
    },
    {
      usage: 'snapshots',
      summary: "Show a cluster's snapshots, newest first",
      flags: [clusterFlags, followFlags],
      examples: ['snapshots -f cluster/', 'snapshots --cluster prod --region us-west-2 -o wide'],
      load: async () => (await import('./commands/snapshots.js')).snapshots,
    },
    {
      usage: 'restore',
      summary: 'Make a lost control plane anew from a snapshot',
      flags: [
        flag('--snapshot <id|s3-uri>', 'which one (default: that of an unfinished restore, or else the newest)'),
        flag('--force', 'restore although etcd has a quorum, or may have one'),
        flag('--dry-run', 'make the checks, and show the plan; change nothing').conflicts(['wait', 'key']),
        yesFlag,
        pruneFlag,
        allowReplaceFlag,
        takeOverFlag,
        clusterFlags,
        machineFlags,
        rolloutFlags,
        paceFlags,
        hookFlags,
        writeFlags,
      ],
      examples: ['restore -f cluster/', 'restore -f cluster/ --snapshot s3://backups/prod/copy.db --dry-run'],
      load: async () => (await import('./commands/snapshots.js')).restore,
    },
  ],

  'Look and diagnose:': [
    {
      usage: 'clusters',
      summary: "Show each cluster's size, version and health",
      flags: [outputFlags],
      examples: ['clusters'],
      load: async () => (await import('./commands/clusters.js')).clusters,
    },
    {
      usage: 'list',
      summary: "Show a cluster's machines and pools",
      flags: [clusterFlags, followFlags],
      examples: ['list --cluster prod --region us-west-2', 'list -o wide'],
      load: async () => (await import('./commands/list.js')).list,
    },
    {
      usage: 'get [name...]',
      summary: 'Show machines, pools or instances; fail if one does not exist',
      flags: [namedFlags, followFlags],
      examples: ['get prod-master-0 -o yaml'],
      load: async () => (await import('./commands/list.js')).get,
    },
    {
      usage: 'describe [name...]',
      summary: 'Show the health of a machine, pool or instance',
      flags: [flag('--console', "also show the boot's output, which can hold tokens"), namedFlags, followFlags],
      examples: ['describe prod-master-0 --console'],
      load: async () => (await import('./commands/diagnose.js')).describe,
    },
    {
      usage: 'kubeconfig',
      summary: "Print a short-lived administrator's kubeconfig",
      flags: [flag('--ttl <duration>', 'how long it works (default: 8h)'), clusterFlags],
      examples: ['kubeconfig -f cluster.yaml > admin.conf', 'kubeconfig --cluster prod --region us-west-2 --ttl 30m'],
      load: async () => (await import('./commands/kubeconfig.js')).kubeconfig,
    },
    {
      usage: 'await-healthy [name...]',
      summary: 'Wait until machines pass their status and balancer checks',
      flags: [
        flag('--healthy-timeout <duration>', 'fail after this long (default: 15m)', duration),
        namedFlags,
        waitFlags,
      ],
      examples: ['await-healthy -f cluster-api/ --healthy-timeout 30m'],
      load: async () => (await import('./commands/diagnose.js')).awaitHealthy,
    },
    {
      usage: 'audit',
      summary: "Compare AWS with the engine's records",
      flags: [
        flag('--fix', 'remove leftovers; never terminates an instance'),
        flag('--every <duration>', 'make it a Temporal Schedule'),
        flag('--unschedule', 'remove that schedule').conflicts(['every', 'fix']),
        flag('--exit-code', 'exit 4 if any finding remains').conflicts(['every', 'unschedule', 'wait']),
        clusterFlags,
        writeFlags,
      ],
      examples: ['audit -f cluster.yaml --exit-code', 'audit -f cluster.yaml --fix --every 1h'],
      load: async () => (await import('./commands/diagnose.js')).audit,
    },
    {
      usage: 'doctor [name...]',
      summary: "Check the account with the worker's credentials",
      flags: [
        flag('--launch', 'also make one real machine, and delete it; it costs money'),
        yesFlag,
        specFlags,
        followFlags,
      ],
      examples: ['doctor -f cluster-api/', 'doctor -f cluster-api/ --launch -o json'],
      load: async () => (await import('./commands/diagnose.js')).doctor,
    },
  ],

  'Follow work:': [
    {
      usage: 'operations',
      summary: 'Show what needs attention, and what is running',
      flags: [
        flag('--cluster <name>', "only this cluster's"),
        flag('--since <duration>', 'how far back to look for failures', duration).default('24h'),
        limitFlag,
        outputFlags,
      ],
      examples: ['operations', 'operations --cluster prod --since 1h'],
      load: async () => (await import('./commands/operations.js')).operations,
    },
    {
      usage: 'history',
      summary: 'Show who changed a cluster and why, and what healing did',
      flags: [limitFlag, clusterFlags, outputFlags],
      examples: ['history --cluster prod --region us-west-2'],
      load: async () => (await import('./commands/history.js')).history,
    },
    {
      usage: 'attach <workflow-id...>',
      summary: 'Follow workflows to their end, and show the result',
      flags: [
        flag('--console', "if it failed, show the end of the instance's console, which can hold tokens"),
        servingFlags(),
        clusterFlags,
        followFlags,
      ],
      examples: ['attach createMachine/prod/node-0/5f3a9c01d2e4'],
      load: async () => (await import('./commands/attach.js')).attach,
    },
    {
      usage: 'cancel <workflow-id...>',
      summary: 'Cancel workflows; a create undoes its work',
      flags: [servingFlags(), clusterFlags, waitFlags],
      examples: ['cancel createMachine/prod/node-0/5f3a9c01d2e4'],
      load: async () => (await import('./commands/attach.js')).cancel,
    },
  ],

  'Remove:': [
    {
      usage: 'delete [name...]',
      summary: 'Delete machines by name, or all that files define',
      flags: [
        deleteFlags,
        flag('--shrink', "for a pool's member: make the pool smaller, so that no other takes its place"),
        deleteHookFlags,
        namedFlags,
        writeFlags,
      ],
      examples: [
        'delete prod-bootstrap --cluster prod --region us-west-2',
        'delete -f cluster-api/ --dry-run',
        'delete -f cluster-api/ --yes',
      ],
      load: async () => (await import('./commands/delete.js')).deleteMachines,
    },
    {
      usage: 'delete-pool <pool>',
      summary: 'Delete a pool and its members',
      flags: [deleteFlags, deleteHookFlags, clusterFlags, writeFlags],
      examples: ['delete-pool workers --before-delete ./drain.sh'],
      load: async () => (await import('./commands/delete.js')).deletePool,
    },
    {
      usage: 'delete-cluster',
      summary: 'Remove all that the engine made for a cluster',
      flags: [deleteFlags, clusterFlags, writeFlags],
      examples: ['delete-cluster -f cluster.yaml', 'delete-cluster --cluster prod --region us-west-2 --yes'],
      load: async () => (await import('./commands/delete.js')).deleteCluster,
    },
    {
      usage: 'release [name...]',
      summary: 'Forget machines and pools, and leave them running',
      flags: [yesFlag, namedFlags, writeFlags],
      examples: ['release prod-master-0 workers --cluster prod --region us-west-2', 'release -f cluster.yaml --yes'],
      load: async () => (await import('./commands/delete.js')).release,
    },
    {
      usage: 'complete-bootstrap [name...]',
      summary: "Remove machines' stored bootstrap data",
      flags: [namedFlags, writeFlags],
      examples: ['complete-bootstrap prod-bootstrap -f cluster-api/'],
      load: async () => (await import('./commands/delete.js')).completeBootstrap,
    },
    {
      usage: 'delete-bootstrap-bucket',
      summary: 'Empty and remove the bucket that the engine made',
      flags: [dryRunFlag, clusterFlags, writeFlags],
      examples: ['delete-bootstrap-bucket -f cluster.yaml'],
      load: async () => (await import('./commands/delete.js')).deleteBootstrapBucket,
    },
  ],

  'Prepare, without a server:': [
    {
      usage: 'validate [name...]',
      summary: 'Check requests and manifests',
      flags: [specFlags, outputFlags],
      examples: ['validate -f cluster-api/', 'validate -f - < template.yaml'],
      load: async () => (await import('./commands/validate.js')).validate,
    },
    {
      usage: 'render <name>',
      summary: "Print what a machine or a pool's member would run",
      flags: [
        flag('--join', 'for the first master: join a running cluster, as its successor would'),
        clusterFlags,
        machineFlags,
      ],
      examples: ['render example-control-plane-0 -f cluster.yaml', 'render example-md-0 -f cluster.yaml network.json'],
      load: async () => (await import('./commands/kubeadm.js')).render,
    },
    {
      usage: 'secrets',
      summary: "Print new keys for a cluster, as Cluster API's Secrets",
      flags: [clusterFlags],
      examples: ['secrets -f cluster.yaml > secrets.yaml'],
      load: async () => (await import('./commands/kubeadm.js')).secrets,
    },
    {
      usage: 'seal [name...]',
      summary: 'Print a request with its bootstrap data sealed',
      flags: [specFlags],
      examples: ['seal -f request.json > sealed.json'],
      load: async () => (await import('./commands/validate.js')).seal,
    },
    {
      usage: 'iam-policy [name...]',
      summary: 'Print IAM policies for the worker, masters and nodes',
      flags: [
        flag('--feature <name...>', 'features to allow, besides those that the files use'),
        flag('--pass-role <role...>', "the roles in the machines' instance profiles, by name or ARN"),
        flag('--for <who>', 'print only that policy').choices(['worker', 'controlPlane', 'node', 'assumeRole']),
        specFlags,
      ],
      examples: ['iam-policy', 'iam-policy -f cluster-api/ --for worker > policy.json'],
      load: async () => (await import('./commands/iam-policy.js')).iamPolicy,
    },
    {
      usage: 'keygen',
      summary: 'Print a new key for MILLWRIGHT_SEAL_KEYS',
      examples: ['keygen'],
      load: () => Promise.resolve(() => print(generateKey())),
    },
    {
      usage: 'completion <shell>',
      summary: 'Print a completion script for bash or zsh',
      examples: ['completion bash > ~/.local/share/bash-completion/completions/millwright'],
      load: async () => (await import('./commands/completion.js')).completion,
    },
  ],

  'Run the engine:': [
    {
      usage: 'worker',
      summary: 'Run a worker; its settings come from the environment',
      examples: ['worker'],
      load: async () => (await import('./commands/worker.js')).worker,
    },
    {
      usage: 'dev',
      summary: 'Run Temporal, an AWS emulator and a worker locally',
      flags: [
        flag('--port <port>', "Temporal's port (default: a free one)", port),
        flag('--ui-port <port>', "the web UI's port (default: a free one)", port),
        flag('--aws-port <port>', "the emulator's port (default: a free one)", port),
      ],
      examples: ['dev', 'dev --ui-port 8233'],
      load: async () => (await import('./commands/dev.js')).dev,
    },
    {
      usage: 'fault <kind> [argument...]',
      summary: "Make dev's emulator misbehave, or clear its faults",
      flags: faultFlags,
      examples: FAULT_EXAMPLES,
      load: async () => (await import('./commands/fault.js')).fault,
    },
    {
      usage: 'demo',
      summary: 'Install, change and remove a cluster on an emulator',
      examples: ['demo'],
      load: async () => (await import('./commands/demo.js')).demo,
    },
  ],
};
