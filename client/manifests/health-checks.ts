import { z } from 'zod';
import { countOrPercentage, duration } from '../../contract/schemas/common.js';
import { type Heal, nodeConditionSchema } from '../../contract/schemas/health.js';
import { PAUSED } from './annotations.js';
import { hasAnyValue } from './aws-cluster.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { annotationOf, readSpec } from './objects.js';
import type { ManifestProblem } from './problems.js';
import { type Selector, selectorSchema } from './selectors.js';

const YEAR_IN_SECONDS = 365 * 24 * 3600;
const MOST_CONDITIONS = 100;

const seconds = z.int().min(0).max(YEAR_IN_SECONDS);
const ignored = z.unknown().optional();
const common = { clusterName: z.string().optional(), selector: selectorSchema };

const v1beta1 = z.strictObject({
  ...common,
  unhealthyConditions: z
    .array(nodeConditionSchema.extend({ timeout: duration('0s') }))
    .max(MOST_CONDITIONS)
    .optional(),
  nodeStartupTimeout: duration('0s').optional(),
  maxUnhealthy: countOrPercentage.optional(),
  unhealthyMachineConditions: ignored,
  unhealthyRange: ignored,
  remediationTemplate: ignored,
});

const checks = z.strictObject({
  unhealthyNodeConditions: z
    .array(nodeConditionSchema.extend({ timeoutSeconds: seconds }))
    .max(MOST_CONDITIONS)
    .optional(),
  nodeStartupTimeoutSeconds: seconds.optional(),
  unhealthyMachineConditions: ignored,
  unhealthyExpressions: ignored,
});

const triggerIf = z.strictObject({
  unhealthyLessThanOrEqualTo: countOrPercentage.optional(),
  unhealthyInRange: ignored,
});

const v1beta2 = z.strictObject({
  ...common,
  checks: checks.optional(),
  remediation: z.strictObject({ triggerIf: triggerIf.optional(), templateRef: ignored }).optional(),
});

/** The fields that the schemas let through and Millwright has no match for, with what happens in their place. */
const IGNORED: [paths: string[], cost: string][] = [
  [
    ['unhealthyMachineConditions', 'checks.unhealthyMachineConditions', 'checks.unhealthyExpressions'],
    'no machine is replaced for what it lists',
  ],
  [
    ['unhealthyRange', 'remediation.triggerIf.unhealthyInRange'],
    "healing starts with one unhealthy machine, and stops above the check's other limit, or else above 40%",
  ],
  [
    ['remediationTemplate', 'remediation.templateRef'],
    'an unhealthy machine is replaced, and not handed to another controller',
  ],
];

/** A MachineHealthCheck of either version. */
export interface HealthCheck {
  object: Field;
  clusterName?: string;
  selector: Selector;
  heal: Exclude<Heal, false>;
  isPaused: boolean;
}

export function readHealthChecks(inventory: Inventory, problems: ManifestProblem[]): HealthCheck[] {
  return inventory.all('MachineHealthCheck').flatMap((object) => {
    const isV1beta2 = ['checks', 'remediation'].some((key) => object.at('spec', key).isPresent);
    const read = isV1beta2 ? readV1beta2(object, problems) : readV1beta1(object, problems);
    return read ? [{ ...read, object, isPaused: annotationOf(object, PAUSED).isPresent }] : [];
  });
}

type Read = Pick<HealthCheck, 'clusterName' | 'selector' | 'heal'>;

function readV1beta1(object: Field, problems: ManifestProblem[]): Read | undefined {
  const spec = readSpec(object, v1beta1, problems);
  if (!spec) return undefined;
  const { clusterName, selector, unhealthyConditions: conditions = [], nodeStartupTimeout: startup } = spec;
  return { clusterName, selector, heal: { conditions, startup, maxUnhealthy: spec.maxUnhealthy } };
}

function readV1beta2(object: Field, problems: ManifestProblem[]): Read | undefined {
  const spec = readSpec(object, v1beta2, problems);
  if (!spec) return undefined;
  const { unhealthyNodeConditions = [], nodeStartupTimeoutSeconds: startup } = spec.checks ?? {};
  const heal = {
    conditions: unhealthyNodeConditions.map(({ timeoutSeconds, ...rest }) => ({
      ...rest,
      timeout: `${timeoutSeconds}s`,
    })),
    startup: startup === undefined ? undefined : `${startup}s`,
    maxUnhealthy: spec.remediation?.triggerIf?.unhealthyLessThanOrEqualTo,
  };
  return { clusterName: spec.clusterName, selector: spec.selector, heal };
}

export function ignoredHealthFields(inventory: Inventory): ManifestProblem[] {
  return IGNORED.flatMap(([paths, cost]) =>
    inventory
      .all('MachineHealthCheck')
      .flatMap((object) => paths.map((path) => object.at('spec', ...path.split('.'))))
      .filter(hasAnyValue)
      .map((field) => field.problem(`is ignored: ${cost}`)),
  );
}
