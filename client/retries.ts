import { type ConnectionOptions, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];

const retrying = makeGrpcRetryInterceptor(defaultGrpcRetryOptions());

const CANCELLED = { code: 1, details: 'The connection has been closed' };

/** A call that ends as soon as it starts. */
const cancelledCall = {
  start: (metadata: object, listener: { onReceiveStatus: (status: object) => void }): void =>
    listener.onReceiveStatus({ ...CANCELLED, metadata }),
  sendMessage: (): void => undefined,
  halfClose: (): void => undefined,
} as unknown as ReturnType<Interceptor>;

/**
 * The SDK's retry interceptor, made safe to close. It retries from a timer, where the error of a connection that has
 * closed meanwhile would crash the process.
 */
export const retryUntilClosed: Interceptor = (options, nextCall) => {
  let calls = 0;
  return retrying(options, (next) => {
    try {
      return nextCall(next);
    } catch (error) {
      if (calls === 0) throw error;
      return cancelledCall;
    } finally {
      calls++;
    }
  });
};
