import { expect, test } from 'vitest';
import {
  awsCluster,
  BOOTSTRAP,
  controlPlane,
  deployment,
  FREE_SPEC,
  load,
  machineTemplate,
  object,
  problemsOf,
  subnetIn,
  yaml,
} from '../fixtures/manifests.js';

const ROLE = 'arn:aws:iam::123456789012:role/installer';

function files({ subnets = [subnetIn('a')], identityRef = undefined, spec = {} }, ...others) {
  const cluster = awsCluster(subnets);
  const owner = controlPlane({ replicas: 1 });
  const template = machineTemplate(owner.spec.machineTemplate.infrastructureRef.name, { ...FREE_SPEC, ...spec });
  return yaml({ ...cluster, spec: { ...cluster.spec, identityRef } }, owner, template, ...others);
}

test.each([
  ['AWSClusterStaticIdentity', { secretRef: 'keys' }, /worker's own account/],
  ['AWSClusterRoleIdentity', { roleARN: ROLE, inlinePolicy: '{}' }, /inlinePolicy: cannot be honoured/],
  ['AWSClusterRoleIdentity', { roleARN: ROLE, policyARNs: ['arn:aws:iam::aws:policy/a'] }, /policyARNs: cannot/],
  [
    'AWSClusterRoleIdentity',
    { roleARN: ROLE, sourceIdentityRef: { kind: 'AWSClusterRoleIdentity', name: 'b' } },
    /sourceIdentityRef: cannot/,
  ],
])('an %s with %j is refused, unless the role is given outright', async (kind, spec, problem) => {
  const text = files({ identityRef: { kind, name: 'a' } }, object(kind, 'a', { spec }));
  for (const use of ['desiredRequest', 'deleteRequests', 'cluster']) {
    const problems = await problemsOf(load(text, { bootstrap: BOOTSTRAP }), (manifests) => manifests[use]());
    expect(problems).toEqual([expect.stringMatching(problem)]);
  }
  const outright = await load(text, { bootstrap: BOOTSTRAP, cluster: { identity: { roleArn: ROLE } } });
  expect(outright.desiredRequest().cluster.identity).toEqual({ roleArn: ROLE });
});

test('where every subnet is public, a machine must ask for a public address or name its subnet', async () => {
  const subnets = [subnetIn('a', { isPublic: true })];
  const loading = (spec) => load(files({ subnets, spec }), { bootstrap: BOOTSTRAP });
  for (const spec of [{}, { publicIP: false }])
    expect(await problemsOf(loading(spec))).toEqual([expect.stringMatching(/asks for no public address.*publicIP/)]);
  for (const spec of [{ publicIP: true }, { subnet: { id: 'subnet-1' } }])
    expect((await loading(spec)).createRequest().machines).toHaveLength(1);
});

test('an instance profile cannot be a wildcard', async () => {
  const loading = load(files({ spec: { iamInstanceProfile: '*' } }), { bootstrap: BOOTSTRAP });
  expect(await problemsOf(loading)).toEqual([expect.stringContaining('no wildcard')]);
});

test('the data that made a cluster serves for one of its machines by name', async () => {
  const owner = controlPlane({ replicas: 1 });
  const options = {
    bootstrap: BOOTSTRAP,
    bootstrapFor: { [owner.metadata.name]: { ...BOOTSTRAP } },
    names: [`${owner.metadata.name}-0`],
  };
  const nodes = deployment({}, { infrastructureRef: owner.spec.machineTemplate.infrastructureRef });
  expect((await load(files({}, nodes), options)).desiredRequest().machines).toHaveLength(1);
  expect(await problemsOf(load(files({}), options))).toEqual([expect.stringContaining('each has its own')]);
});
