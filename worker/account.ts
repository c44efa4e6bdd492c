import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import type { Logger } from './logging.js';

const ANSWER_WITHIN_MS = 3000;

/** Says whose money this worker spends. It starts whether or not AWS answers. */
export async function logAccount(logger: Logger): Promise<void> {
  // Requests name their own regions, so a worker need have none.
  const sts = new STSClient({ region: process.env.AWS_REGION || 'us-east-1', maxAttempts: 1 });
  try {
    const { Account, Arn } = await sts.send(new GetCallerIdentityCommand({}), {
      abortSignal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    });
    logger.info({ account: Account, principal: Arn }, 'Acting in this AWS account');
  } catch (error) {
    logger.warn({ error }, 'Could not tell which AWS account this worker acts in');
  } finally {
    sts.destroy();
  }
}
