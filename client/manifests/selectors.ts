import { z } from 'zod';
import type { Field } from './field.js';

export const CLUSTER_LABEL = 'cluster.x-k8s.io/cluster-name';
export const DEPLOYMENT_LABEL = 'cluster.x-k8s.io/deployment-name';
export const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane';

export type Labels = ReadonlyMap<string, string | undefined>;

const requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(z.string()).optional(),
});

export const selectorSchema = z
  .strictObject({
    matchLabels: z.record(z.string(), z.string()).optional(),
    matchExpressions: z.array(requirement).optional(),
  })
  .refine(
    ({ matchLabels = {}, matchExpressions = [] }) => Object.keys(matchLabels).length + matchExpressions.length > 0,
    { error: 'cannot be empty', when: ({ issues }) => issues.length === 0 },
  );

export type Selector = z.infer<typeof selectorSchema>;

/** The labels of an object or a template, and those that a controller would add. */
export function labelsOf(holder: Field, added: Record<string, string | undefined> = {}): Labels {
  const written = Object.entries(holder.at('metadata', 'labels').members);
  return new Map([...written.map(([key, { source }]) => [key, source] as const), ...Object.entries(added)]);
}

export function selects({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const [exists, isAmong] = [labels.has(key), values.some((value) => value === labels.get(key))];
      return { In: isAmong, NotIn: !isAmong, Exists: exists, DoesNotExist: !exists }[operator];
    })
  );
}
