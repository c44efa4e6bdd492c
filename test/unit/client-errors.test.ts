import {
  ApplicationFailure,
  CancelledFailure,
  Client,
  Connection,
  TerminatedFailure,
  TimeoutFailure,
  WorkflowFailedError,
} from '@temporalio/client';
import { expect, test } from 'vitest';
import { translateError } from '../../client/calls.js';
import { Millwright, MillwrightError } from '../../client/index.js';
import { CLUSTER, REQUEST } from '../fixtures/manifests.js';

const failed = (cause: Error) => new WorkflowFailedError('failed', cause, undefined);

test.each([
  [ApplicationFailure.nonRetryable('full', 'NoCapacity', { awsCode: 'X' }), 'NoCapacity', { awsCode: 'X' }],
  [ApplicationFailure.nonRetryable('differs', 'Conflict'), 'Conflict', {}],
  [new CancelledFailure('stop'), 'Canceled', {}],
  [new TerminatedFailure('stop'), 'Aborted', {}],
  [new TimeoutFailure('late', undefined, 'START_TO_CLOSE'), 'Timeout', {}],
])('%s becomes a typed error', (cause, type, details) => {
  const error = translateError(failed(cause));
  expect(error).toBeInstanceOf(MillwrightError);
  expect(error).toMatchObject({ type, details });
});

test('a failure that is not the engine’s is passed on', () => {
  const error = failed(ApplicationFailure.nonRetryable('odd', 'SomethingElse'));
  expect(translateError(error)).toBe(error);
});

test('a request that is refused here is an InvalidRequest, and Temporal is not called', async () => {
  const refuseCalls = () => {
    throw new Error('Temporal was called');
  };
  const connection = Connection.lazy({ address: '127.0.0.1:1', interceptors: [refuseCalls] });
  const millwright = new Millwright({ client: new Client({ connection }) });
  const refusal = (path: string) => ({
    name: 'MillwrightError',
    type: 'InvalidRequest',
    details: { problems: [{ path }] },
  });

  await expect(millwright.createMachine({ ...REQUEST, name: 'Upper' })).rejects.toMatchObject(refusal('name'));
  await expect(millwright.scheduleAudit({ cluster: CLUSTER }, { every: 'daily' })).rejects.toMatchObject(
    refusal('every'),
  );
  await connection.close();
});
