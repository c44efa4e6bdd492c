import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { readSettings, unknownSettings } from '../../worker/settings.js';
import { KUBECTL } from '../kubernetes/programs.js';
import { folderWith } from '../support/command.js';
import { startApiServer } from './api-server.js';
import { installHelm } from './helm.js';

const HELM = installHelm();
const CHART = 'deploy/chart';
const ROLE = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::123456789012:role/millwright' };

const FEWEST = { image: 'millwright:test' };
const MOST = {
  ...FEWEST,
  imagePullSecrets: [{ name: 'registry' }],
  env: { TEMPORAL_ADDRESS: 'temporal:7233', TEMPORAL_TLS: true },
  filesSecret: 'temporal-tls',
  serviceAccount: { annotations: ROLE },
  nodeSelector: { 'kubernetes.io/os': 'linux' },
  tolerations: [{ key: 'tools', operator: 'Exists' }],
};
const MONITORED = { ...MOST, monitoring: { enabled: true, labels: { release: 'prometheus' } } };

const fileOf = (content: object) => join(folderWith({ 'file.json': content }), 'file.json');
const helm = (...args: string[]) => execFileSync(HELM, args, { encoding: 'utf8', stdio: 'pipe' });

/** The chart's objects, by kind. */
function render(values: object) {
  const documents = parseAllDocuments(
    helm('template', 'millwright', CHART, '--namespace=team', '--values', fileOf(values)),
  );
  return Object.fromEntries(documents.map((document) => [document.get('kind'), document.toJS()]));
}

test('the chart passes the linter, and asks for an image', () => {
  for (const values of [FEWEST, MONITORED]) helm('lint', '--strict', CHART, '--values', fileOf(values));
  expect(() => render({})).toThrow(/Set image/);
});

test("the worker's settings are valid, it is probed on its port, and it gets time to drain", () => {
  const pod = render(FEWEST).Deployment.spec.template.spec;
  const [{ env, ports, readinessProbe }] = pod.containers;
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const { httpAddress, shutdownGraceMs, engine } = readSettings(variables);
  expect(unknownSettings(variables)).toEqual([]);
  expect(ports).toEqual([{ name: readinessProbe.httpGet.port, containerPort: httpAddress.port }]);
  expect(pod.terminationGracePeriodSeconds * 1000).toBeGreaterThan(shutdownGraceMs + engine.awsTimeoutMs + 3000);
});

// The API server lacks the Prometheus Operator's definitions, so it cannot judge these two.
test("the rule holds the tested alerts for this release alone, and the monitor finds the worker's port", () => {
  const { Deployment, PodMonitor, PrometheusRule } = render(MONITORED);
  const { metadata, spec } = Deployment.spec.template;
  const rules = JSON.stringify(PrometheusRule.spec).replaceAll('job=\\"team/millwright\\"', 'JOB');
  expect(rules).not.toMatch(/millwright_\w+\b(?!\{JOB[,}])/);
  expect(JSON.parse(rules.replace(/\{JOB\}|JOB,/g, ''))).toEqual(parse(readFileSync(`${CHART}/alerts.yaml`, 'utf8')));
  expect(PodMonitor.spec).toEqual({
    selector: { matchLabels: metadata.labels },
    podMetricsEndpoints: [{ port: spec.containers[0].ports[0].name }],
  });
  for (const object of [PodMonitor, PrometheusRule]) expect(object.metadata.labels.release).toBe('prometheus');
});

describe('a real API server, in a restricted namespace', () => {
  let api: Awaited<ReturnType<typeof startApiServer>>;
  const kubectl = (...args: string[]) => api.run(KUBECTL, '--namespace=team', ...args);
  const STRICTLY = ['--dry-run=server', '--validate=strict', '--warnings-as-errors'];
  const validate = (objects: object) =>
    kubectl('create', ...STRICTLY, '-f', fileOf({ apiVersion: 'v1', kind: 'List', items: Object.values(objects) }));

  beforeAll(async () => {
    api = await startApiServer();
    await kubectl('create', 'namespace', 'team');
    // Only a pod is refused for its security. A Deployment gets a warning, which is an error here.
    await kubectl('label', 'namespace', 'team', 'pod-security.kubernetes.io/warn=restricted');
  });
  afterAll(() => api?.stop());

  test.each([FEWEST, MOST])('accepts the chart, with values %#', async (values) => {
    expect(await validate(render(values))).toMatchObject({ code: 0 });
  });

  test.each([
    ['a misspelt field', { readinesProbe: {} }, /unknown field .*readinesProbe/],
    ['a container with capabilities', { securityContext: {} }, /violate PodSecurity "restricted/],
  ])('refuses %s', async (_, changes, reason) => {
    const objects = render(FEWEST);
    Object.assign(objects.Deployment.spec.template.spec.containers[0], changes);
    expect(await validate(objects)).toEqual({ code: 1, output: expect.stringMatching(reason) });
  });

  test('holds two workers, their role and their budget after an install', async () => {
    const install = ['upgrade', '--install', 'millwright', CHART, '--namespace=team', '--values', fileOf(MOST)];
    expect(await api.run(HELM, ...install)).toMatchObject({ code: 0 });
    const { output } = await kubectl('get', 'deployment,serviceaccount,poddisruptionbudget', '--output=json');
    const [deployment, account, budget] = JSON.parse(output).items;
    expect(deployment.spec).toMatchObject({ replicas: 2, strategy: { type: 'Recreate' } });
    expect(deployment.spec.template.spec).toMatchObject({
      serviceAccountName: account.metadata.name,
      containers: [
        { envFrom: [{ secretRef: { name: 'millwright' } }], securityContext: { readOnlyRootFilesystem: true } },
      ],
    });
    expect(account.metadata.annotations).toMatchObject(ROLE);
    expect(budget.spec).toMatchObject({ maxUnavailable: 1, selector: deployment.spec.selector });
  });
});
