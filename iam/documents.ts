export type Condition = Record<string, Record<string, string | string[]>>;

interface PolicyStatement {
  Sid: string;
  Effect: 'Allow';
  Action: string[];
  Resource: string[];
  Condition?: Condition;
}

export interface PolicyDocument {
  Version: '2012-10-17';
  Statement: PolicyStatement[];
}

/**
 * Grants with the same `sid` must have the same condition. They are merged into one statement, to keep the policy
 * within IAM's size limit, so each of their actions is allowed on all of their resources.
 */
export interface Grant {
  sid: string;
  actions: string[];
  on: string[];
  when?: Condition;
  /** Tells whoever approves the policy how the grant is wider than the request, or what it assumes. */
  note?: string;
}

/** IAM's size limit for a managed policy. White space does not count. */
export const MAX_POLICY_CHARACTERS = 6144;

export function policyOf(grants: Grant[]): PolicyDocument {
  const statements = new Map<string, PolicyStatement>();
  for (const { sid, actions, on, when } of grants) {
    const { Action = [], Resource = [] } = statements.get(sid) ?? {};
    statements.set(sid, {
      Sid: sid,
      Effect: 'Allow',
      Action: [...new Set([...Action, ...actions])].sort(),
      Resource: [...new Set([...Resource, ...on])],
      ...(when && { Condition: when }),
    });
  }
  return documentOf([...statements.values()]);
}

function documentOf(Statement: PolicyStatement[]): PolicyDocument {
  return { Version: '2012-10-17', Statement };
}

export function sizeOf(policy: PolicyDocument): number {
  return JSON.stringify(policy).length;
}

function fits(statements: PolicyStatement[]): boolean {
  return sizeOf(documentOf(statements)) <= MAX_POLICY_CHARACTERS;
}

/** Splits a policy into managed policies that each fit IAM's limit, and together allow the same. */
export function splitToFit({ Statement }: PolicyDocument): PolicyDocument[] {
  const parts: PolicyStatement[][] = [];
  for (const statement of Statement.flatMap(halveToFit)) {
    const roomy = parts.find((part) => fits([...part, statement]));
    if (roomy) roomy.push(statement);
    else parts.push([statement]);
  }
  return parts.map(documentOf);
}

function halveToFit(statement: PolicyStatement): PolicyStatement[] {
  const { Sid, Resource } = statement;
  if (Resource.length === 1 || fits([statement])) return [statement];
  const half = Math.ceil(Resource.length / 2);
  return [Resource.slice(0, half), Resource.slice(half)].flatMap((some, index) =>
    halveToFit({ ...statement, Sid: `${Sid}${index + 1}`, Resource: some }),
  );
}
