import { InvalidArgumentError } from 'commander';
import { parseDuration } from '../contract/core/duration.js';
import type { Cluster } from '../client/index.js';

type TargetGroups = Cluster['controlPlaneTargetGroups'];
type SecurityGroups = Cluster['securityGroups'];

export function port(text: string): number {
  const number = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  if (number < 1 || number > 65535) throw new InvalidArgumentError('A port is a number from 1 to 65535.');
  return number;
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

export function matching(pattern: RegExp, advice: string): (text: string) => string {
  return (text) => {
    if (!pattern.test(text)) throw new InvalidArgumentError(advice);
    return text;
  };
}

export function countOrPercentage(text: string): number | string {
  return /^(100|\d{1,2})%$/.test(text) ? text : wholeNumber(text);
}

/** A Node timer that is set for more than 596 hours fires at once. */
const LONGEST_MS = 500 * 3600e3;

export function duration(text: string): string {
  if ((parseDuration(text) ?? Infinity) <= LONGEST_MS) return text;
  throw new InvalidArgumentError('Write it as 90s, 10m or 1h30m, up to 500h.');
}

export function append(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function addTargetGroup(value: string, earlier: TargetGroups = []): TargetGroups {
  const [arn, portText] = splitPair(value);
  return [...earlier, portText === undefined ? { arn } : { arn, port: port(portText) }];
}

export function addSecurityGroup(value: string, earlier: SecurityGroups): SecurityGroups {
  const [role, id] = splitPair(value);
  if (!id) throw new InvalidArgumentError('Write it as controlplane=sg-..., node=sg-... or lb=sg-...');
  return { ...earlier, [role]: id };
}

function splitPair(text: string): [string, string?] {
  const at = text.indexOf('=');
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}
