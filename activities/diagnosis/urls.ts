import { AwsError } from '../aws/errors.js';
import type { Inspection } from './checklist.js';

/** What S3 answers to a reader who has the URL and no credentials. */
export async function statusOfUrl({ list }: Inspection, url: string): Promise<number> {
  const signal = AbortSignal.timeout(list.engine.settings.awsTimeoutMs);
  const reply = await fetch(url, { signal }).catch((error: unknown) => {
    throw AwsError.from((error as Error).cause ?? error, 's3:GetObject');
  });
  await reply.body?.cancel();
  return reply.status;
}
