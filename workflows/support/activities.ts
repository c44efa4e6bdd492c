import { type ActivityOptions, proxyActivities, proxyLocalActivities, type RetryPolicy } from '@temporalio/workflow';
import type { Activities } from '../../activities/index.js';
import { FAILURE_TYPES } from '../../contract/core/failures.js';
import { summary } from '../../model/display.js';
import { NOT_FOUND } from '../../model/messages.js';
import { balancerName, type Resource, resourceIds } from '../../model/resources.js';

/** Transient errors are retried without limit. Each activity enforces the request's timeouts itself. */
const retry: RetryPolicy = {
  initialInterval: '500 milliseconds',
  maximumInterval: '10 seconds',
  nonRetryableErrorTypes: [NOT_FOUND, ...FAILURE_TYPES],
};

/** Temporal notices a dead worker by its missing heartbeat, so that timeout sets how soon another worker carries on. */
const timeouts = { startToCloseTimeout: '366 days', heartbeatTimeout: '14 seconds' } as const;

/** A canceled read is abandoned at once. */
export const reads: ActivityOptions = { ...timeouts, retry, cancellationType: 'TRY_CANCEL' };

/** A canceled write is waited for, or it could land after the rollback. */
export const writes: ActivityOptions = { ...timeouts, retry, cancellationType: 'WAIT_CANCELLATION_COMPLETED' };

/** Pairs an activity with the words that the web UI shows for it. */
export function activity<Name extends keyof Activities>(
  name: Name,
  options: ActivityOptions,
  words: string | ((...args: Parameters<Activities[Name]>) => string),
): Activities[Name] {
  return ((...args: Parameters<Activities[Name]>) => {
    const text = summary(typeof words === 'string' ? words : words(...args));
    const proxy = proxyActivities<Record<Name, (...args: unknown[]) => Promise<unknown>>>({
      ...options,
      summary: text,
    });
    return (proxy[name] as (...args: unknown[]) => Promise<unknown>)(...args);
  }) as Activities[Name];
}

/** The timeline shows a summary as plain text, so it holds nothing that Markdown would need escaped. */
function named(resource: Resource): string {
  switch (resource.kind) {
    case 'object':
      return 'the bootstrap data in S3';
    case 'secret':
      return 'the bootstrap data in Secrets Manager';
    case 'parameter':
      return 'the bootstrap data in Parameter Store';
    case 'target':
      return `the target in group ${balancerName(resource.arn)}`;
    case 'classic-target':
      return `the target in balancer ${resource.balancer}`;
    case 'tags':
      return `the tags on ${resource.instanceId}`;
    default:
      return `${resource.kind} ${resourceIds(resource).join()}`;
  }
}

export const { acceptMachineRequest, acceptReplacement, acceptBatchMember, acceptRequest } =
  proxyLocalActivities<Activities>({
    startToCloseTimeout: '1 minute',
    retry,
    summary: 'Check the request',
  });

export const { beginRequest } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '1 minute',
  retry,
  summary: "Note the workflows' revision",
});
export const { noteEnding } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '5 seconds',
  retry: { maximumAttempts: 1 },
  summary: "Note the outcome in the cluster's record",
});
export const resetRequest = activity('resetRequest', writes, 'Reset the request');
export const relayParentCancel = activity('relayParentCancel', reads, "Listen for the parent's cancel");
export const takeOverRequest = activity('takeOverRequest', reads, 'See what the run before the upgrade had done');

export const checkManager = activity('checkManager', reads, 'Check that no other namespace manages the cluster');
export const claimInstances = activity('claimInstances', writes, "Name this namespace in the instances' tags");
export const forgetCluster = activity('forgetCluster', writes, "Empty the cluster's records");

export const claimMachine = activity('claimMachine', writes, "Take the machine's lock");
export const saveRecord = activity('saveRecord', writes, "Update the machine's record");
export const releaseMachine = activity('releaseMachine', writes, "Release the machine's lock");
export const claimControlPlane = activity('claimControlPlane', writes, "Take the control plane's lock");
export const releaseLock = activity('releaseLock', writes, 'Release the lock');
export const rememberHooks = activity('rememberHooks', writes, "Store the hooks in the cluster's record");
export const rememberedHooks = activity('rememberedHooks', reads, "Look up the cluster's hooks");
export const planReplacement = activity('planReplacement', writes, 'Check that it is safe to replace');
export const notePruned = activity('notePruned', writes, "Note the prune in the cluster's record");
export const awaitPreflight = activity('awaitPreflight', reads, 'Check that it is safe to terminate');
export const findLive = activity('findLive', reads, 'See which instances have not ended');
export const noteKept = activity('noteKept', writes, "Note what stays in the cluster's record");
export const findUnrestored = activity(
  'findUnrestored',
  reads,
  'See whether an earlier request left something to undo',
);
export const stopCreates = activity('stopCreates', reads, 'Stop creates in flight');

export const findMachineByTags = activity('findMachineByTags', reads, 'Search EC2 for the machine');
export const findDeletableByTags = activity('findDeletableByTags', reads, 'Search EC2 for the machine');
export const findBootedData = activity('findBootedData', reads, 'See whether the machine has started');
export const admitBatch = activity('admitBatch', writes, "Check every machine's bootstrap data");
export const admitLaunch = activity('admitLaunch', reads, 'Look up the image, subnet and security groups');
export const uploadBootstrapData = activity('uploadBootstrapData', writes, (_, target) => `Store ${named(target)}`);
export const allocateAddress = activity('allocateAddress', writes, 'Allocate an Elastic IP');
export const allocateHost = activity('allocateHost', writes, 'Allocate a dedicated host');
export const freezeLaunch = activity(
  'freezeLaunch',
  reads,
  (_request, _digest, { candidate }) => `Prepare to launch ${candidate.instanceType} in ${candidate.availabilityZone}`,
);
export const launchInstance = activity('launchInstance', writes, ({ name }) => `Launch the instance of ${name}`);
export const waitUntilRunning = activity('waitUntilRunning', reads, (_, { id }) => `Wait until ${id} is running`);
export const associateAddress = activity('associateAddress', writes, 'Attach the Elastic IP');
export const registerWithBalancer = activity(
  'registerWithBalancer',
  writes,
  (_, target) => `Register ${named(target)}`,
);
export const inspectForAdoption = activity('inspectForAdoption', reads, 'Check the instance to adopt');
export const reserveInstance = activity('reserveInstance', writes, (_, id) => `Reserve ${id}`);
export const tagInstance = activity('tagInstance', writes, (_, id) => `Tag ${id}`);

export const planChanges = activity('planChanges', reads, 'Compare the request with the cluster');
export const isReworded = activity('isReworded', reads, 'Compare the request with the machine');
export const hasOtherData = activity('hasOtherData', reads, "Compare the request's data with the machine's");
export const consoleTail = activity('consoleTail', reads, (_, id) => `Read the console of ${id}`);
export const prepareUpdate = activity('prepareUpdate', reads, 'Compare the request with the instance');
export const updateInstance = activity('updateInstance', writes, 'Change tags, groups and metadata options');
export const inspectControlPlane = activity('inspectControlPlane', reads, "Check the control plane's health");
export const holdsInterfaces = activity('holdsInterfaces', reads, 'See whether the old instance must go first');
export const waitUntilHealthy = activity('waitUntilHealthy', reads, 'Wait until the successor is healthy');
export const watchHook = activity('watchHook', reads, 'Watch the hook');
export const moveAddress = activity('moveAddress', writes, 'Move the Elastic IP');

export const claimPool = activity('claimPool', writes, "Take the pool's lock");
export const releasePool = activity('releasePool', writes, "Release the pool's lock");
export const definePool = activity('definePool', writes, "Update the pool's record");
export const advancePool = activity('advancePool', writes, 'Launch members, and wait until they run');
export const admitSuccessors = activity('admitSuccessors', writes, 'Note that the successors have passed');
export const withdrawSuccessors = activity('withdrawSuccessors', writes, 'Give up on successors that have not passed');
export const noteUnfinishedRoll = activity('noteUnfinishedRoll', writes, 'Note what the roll has left');
export const findOutdated = activity('findOutdated', reads, 'List the outdated members');
export const noteChecked = activity('noteChecked', writes, 'Note which new members have passed');
export const backOffHealing = activity('backOffHealing', writes, 'Put off the next healing');
export const passOverProtected = activity('passOverProtected', writes, 'See which members are protected');
export const awaitPoolNews = activity('awaitPoolNews', reads, 'Watch for other trouble meanwhile');
export const findMember = activity('findMember', reads, "See whether the name is a member's");
export const noteMemberDeletes = activity('noteMemberDeletes', writes, "Note the delete in the pool's record");
export const describeMembers = activity('describeMembers', reads, 'Describe members for a hook');
export const syncMembers = activity('syncMembers', writes, "Find the pool's members");
export const removeMembers = activity('removeMembers', writes, (_, __, ids) => `Terminate ${ids.length} members`);
export const shrinkPools = activity('shrinkPools', writes, 'Make the pool smaller');
export const endPool = activity('endPool', writes, 'Stop healing');
export const closePool = activity('closePool', writes, "Delete the pool's bootstrap data");
export const removeExpiredCopies = activity('removeExpiredCopies', writes, "Delete the pool's expired bootstrap data");

export const keepRequest = activity('keepRequest', writes, "Keep the request in the machine's record, for healing");
export const setPaused = activity('setPaused', writes, (_, paused) =>
  paused ? 'Pause the cluster' : 'Resume the cluster',
);
export const noteDisruption = activity('noteDisruption', writes, 'Note the disruption');
export const noteNodes = activity('noteNodes', writes, 'Note which Nodes are unhealthy');
export const noteAfterDelete = activity('noteAfterDelete', writes, 'Note what afterDelete is still to be told');
export const areHooksServed = activity('areHooksServed', reads, 'See whether anyone serves the hooks');
export const findInterrupted = activity('findInterrupted', reads, 'See which instances have a deadline');

export const planRestore = activity('planRestore', reads, 'Check the snapshot, the keys and the quorum');
export const holdKeys = activity('holdKeys', writes, "Note where the cluster's keys are");
export const noteRestore = activity('noteRestore', writes, "Note the restore in the cluster's record");
export const stopFormerMasters = activity('stopFormerMasters', writes, 'Stop the old masters');
export const linkSnapshot = activity('linkSnapshot', reads, "Sign the snapshot's URL");
export const awaitRestoredMaster = activity('awaitRestoredMaster', reads, 'Wait until the first master has its Node');
export const awaitEtcdVote = activity('awaitEtcdVote', reads, (_, { name }) => `Wait until ${name} votes in etcd`);
export const forgetLostNodes = activity('forgetLostNodes', writes, 'Delete the Nodes of instances that are gone');
export const awaitNodesBack = activity('awaitNodesBack', reads, 'Wait until the nodes are Ready again');
export const describeWaysOn = activity('describeWaysOn', reads, 'See which masters the restore leaves');

export const settleLaunch = activity('settleLaunch', writes, 'Find out whether the launch made an instance');
export const beginTerminations = activity(
  'beginTerminations',
  writes,
  (_, ids) => `Tell ${ids.length === 1 ? 'one instance' : `${ids.length} instances`} to terminate`,
);
export const finishTerminations = activity(
  'finishTerminations',
  writes,
  (_, machines) => `Wait for ${machines.length} instances to end, and delete their bootstrap data`,
);
export const closeRecords = activity(
  'closeRecords',
  writes,
  (_, machines) => `Close the records of ${machines.length} machines`,
);
export const terminateInstance = activity('terminateInstance', writes, (_, instance) => `Terminate ${named(instance)}`);
export const deleteBootstrapData = activity('deleteBootstrapData', writes, (_, data) => `Delete ${named(data)}`);
export const removeResource = activity('removeResource', writes, (_, resource) => `Remove ${named(resource)}`);
export const removeInBulk = activity('removeInBulk', writes, (_, resources) => `Remove ${resources.length} resources`);

export const removeBucket = activity('removeBucket', reads, (_, bucket) => `Remove bucket ${bucket}`);

export const ownBuckets = activity('ownBuckets', reads, "See which buckets are the engine's");
export const fenceAndListMachines = activity('fenceAndListMachines', reads, "Find the cluster's machines");
export const gatherBootstrapObjects = activity('gatherBootstrapObjects', reads, "Find the cluster's objects");
export const describeMachines = activity('describeMachines', reads, "Describe the cluster's machines");
export const diagnoseMachine = activity('diagnoseMachine', reads, ({ name }) => `Ask AWS how ${name} is`);
export const compareWithRecords = activity('compareWithRecords', reads, 'Compare AWS with the records');
export const waitForHealth = activity('waitForHealth', reads, 'Wait until the machines are healthy');

export const takeSnapshot = activity('takeSnapshot', writes, 'Save etcd');
export const saveBeforeChange = activity('saveBeforeChange', writes, 'Save etcd before the control plane is changed');
/** Nobody waits for it, so it can spare heartbeats, which are billed. */
export const saveIfDue = activity('saveIfDue', { ...writes, heartbeatTimeout: '5 minutes' }, 'Save etcd');
export const findSnapshots = activity('findSnapshots', reads, 'List the snapshots');

export const findReleasable = activity('findReleasable', reads, 'Find what is to be released');
export const forgetMachines = activity('forgetMachines', writes, (_, names) => `Release ${names.length} machines`);
export const forgetPool = activity('forgetPool', writes, ({ name }) => `Release pool ${name}`);
export const forgetHooks = activity('forgetHooks', writes, "Forget the cluster's hooks");

export const awaitClusterStart = activity('awaitClusterStart', reads, 'Wait until kubeadm has started the cluster');
export const watchKubeadm = activity('watchKubeadm', reads, "Watch kubeadm on the instance's console");
export const installAddons = activity('installAddons', writes, 'Apply the add-ons');
export const mintKubeconfig = activity('mintKubeconfig', reads, 'Mint the kubeconfig');
export const removeKeys = activity('removeKeys', writes, "Remove the cluster's keys");
