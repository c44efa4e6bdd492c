/** What the console output shows about a boot. The output can hold tokens and presigned URLs, so no text is kept. */
export interface BootSigns {
  isEmpty: boolean;
  failure?: { of: 'fetcher' | 'ignition'; cause?: FetchFailure };
  /** Ignition has tried again and again to fetch something, and has not finished. */
  isIgnitionWaiting: boolean;
  hasFinished: boolean;
}

export type FetchFailure = 'no-role' | 'missing' | 'denied' | 'unreachable';

const FETCHER_FAILED = /Millwright could not load the bootstrap data:.*/g;
/** The cause can follow on a line of its own. */
const IGNITION_FAILED =
  /(?:failed to (?:fetch|acquire) config|Ignition failed):.*(?:\s+(?:caused by|status code):.*)?/g;
const IGNITION_RETRIED = /GET \S+: attempt #\d{2,}/;
const FINISHED = /Cloud-init v\. \S+ finished|Ignition: user-provided config was applied/;

const CAUSES: [FetchFailure, RegExp][] = [
  // Tested first, because this failure's line also quotes errors that match the other patterns.
  ['no-role', /no role credentials|NoCredentialProviders|no EC2 IMDS role/],
  ['missing', /ResourceNotFound|ParameterNotFound|NoSuchKey|NoSuchBucket|resource not found/],
  ['denied', /AccessDenied|Forbidden|status code: 403|unable to fetch resource$/m],
  ['unreachable', /timed out|timeout|unreachable|no such host|name resolution|connection refused/i],
];

export function readBootSigns(output: string): BootSigns {
  const [ofFetcher, ofIgnition] = [output.match(FETCHER_FAILED), output.match(IGNITION_FAILED)];
  const lines = (ofFetcher ?? ofIgnition)?.join('\n');
  const cause = CAUSES.find(([, pattern]) => pattern.test(lines ?? ''))?.[0];
  const hasFinished = FINISHED.test(output);
  // Ignition runs again after a reboot, so a later success cancels its failure. The fetcher's failure is final.
  const of = ofFetcher ? 'fetcher' : ofIgnition && !hasFinished ? 'ignition' : undefined;
  return {
    isEmpty: output.trim() === '',
    failure: of && { of, cause },
    isIgnitionWaiting: !of && !hasFinished && IGNITION_RETRIED.test(output.split('GET result: OK').at(-1) ?? ''),
    hasFinished,
  };
}
