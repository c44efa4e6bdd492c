import { type ActivityOptions, proxyActivities, proxyLocalActivities, type RetryPolicy } from '@temporalio/workflow';
import type { Activities } from '../../activities/index.js';
import { FAILURE_TYPES } from '../../contract/failures.js';
import { NOT_FOUND } from '../../model/messages.js';
import { type Resource, resourceIds } from '../../model/resources.js';
import { summary } from './summary.js';

/** Whatever may pass is retried for as long as it takes. Activities keep the request's own timeouts themselves. */
const retry: RetryPolicy = {
  initialInterval: '500 milliseconds',
  maximumInterval: '10 seconds',
  nonRetryableErrorTypes: [NOT_FOUND, ...FAILURE_TYPES],
};

/** The heartbeat is what notices a dead worker, so it sets how soon another carries on. */
const timeouts = { startToCloseTimeout: '366 days', heartbeatTimeout: '10 seconds' } as const;

/** A read can be abandoned. */
export const reads: ActivityOptions = { ...timeouts, retry, cancellationType: 'TRY_CANCEL' };

/** A write is waited for even when cancelled, or it could land after the rollback. */
export const writes: ActivityOptions = { ...timeouts, retry, cancellationType: 'WAIT_CANCELLATION_COMPLETED' };

/** The bucket's workflow gives up in an outage, so as not to outlive the creates that wait for it. They start it again. */
const bucketSteps: ActivityOptions = { ...writes, retry: { ...retry, maximumAttempts: 5 } };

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
      return `the target in group ${resource.arn.split('/')[1] ?? ''}`;
    case 'classic-target':
      return `the target in balancer ${resource.balancer}`;
    case 'tags':
      return `the tags on ${resource.instanceId}`;
    default:
      return `${resource.kind} ${resourceIds(resource).join()}`;
  }
}

export const { acceptMachineRequest, acceptBatchMember, acceptRequest } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '1 minute',
  retry,
  summary: 'Check the request',
});

export const claimMachine = activity('claimMachine', writes, "Take the machine's lock");
export const saveRecord = activity('saveRecord', writes, "Update the machine's record");
export const releaseMachine = activity('releaseMachine', writes, "Release the machine's lock");
export const stopCreates = activity('stopCreates', reads, 'Stop creates in flight');

export const findMachineByTags = activity('findMachineByTags', reads, 'Search EC2 for the machine');
export const checkBootstrapData = activity('checkBootstrapData', reads, "Check every machine's bootstrap data");
export const planLaunch = activity('planLaunch', reads, 'Look up the image, subnet and security groups');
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

export const settleLaunch = activity('settleLaunch', writes, 'Find out whether the launch made an instance');
export const beginTerminations = activity(
  'beginTerminations',
  writes,
  (_, ids) => `Tell ${ids.length === 1 ? 'one instance' : `${ids.length} instances`} to terminate`,
);
export const terminateInstance = activity('terminateInstance', writes, (_, instance) => `Terminate ${named(instance)}`);
export const deleteBootstrapData = activity('deleteBootstrapData', writes, (_, data) => `Delete ${named(data)}`);
export const removeResource = activity('removeResource', writes, (_, resource) => `Remove ${named(resource)}`);
export const removeInBulk = activity('removeInBulk', writes, (_, resources) => `Remove ${resources.length} resources`);

export const inspectBucket = activity('inspectBucket', bucketSteps, 'See whether the bucket exists');
export const createBucket = activity('createBucket', bucketSteps, 'Create the bucket');
export const secureBucket = activity('secureBucket', bucketSteps, 'Tag, encrypt and restrict the bucket');
export const deleteBucket = activity('deleteBucket', writes, 'Delete the bucket');
export const removeBucket = activity('removeBucket', reads, (_, bucket) => `Remove bucket ${bucket}`);

export const findClusterMachines = activity('findClusterMachines', reads, "Find the cluster's machines");
export const findBootstrapObjects = activity('findBootstrapObjects', reads, "Find the cluster's objects");
export const describeMachines = activity('describeMachines', reads, "Describe the cluster's machines");
export const compareWithRecords = activity('compareWithRecords', reads, 'Compare AWS with the records');
