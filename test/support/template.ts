import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

export const TEMPLATE = new URL('../../deploy/cloudformation.yaml', import.meta.url);

/** The template's resources, with `values` in place of its references. Any other function gives its arguments. */
export function resourcesWith(values: Record<string, string>) {
  const valueOf = (name) => values[name] ?? name;
  const customTags = [
    { tag: '!Ref', resolve: valueOf },
    { tag: '!GetAtt', resolve: valueOf },
    { tag: '!Sub', resolve: (text) => text.replace(/\$\{(.+?)}/g, (_, name) => valueOf(name)) },
  ];
  return parse(readFileSync(TEMPLATE, 'utf8'), { customTags, logLevel: 'error' }).Resources;
}

/** A role's inline policies, by name. */
export function policiesOf(role) {
  return Object.fromEntries(
    role.Properties.Policies.map(({ PolicyName, PolicyDocument: policy }) => [
      PolicyName,
      typeof policy === 'string' ? JSON.parse(policy) : policy,
    ]),
  );
}
