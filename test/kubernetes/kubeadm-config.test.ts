import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import {
  AWKWARD_TEXTS,
  FIRST_MASTER,
  JOINING_MASTER,
  kubeadmFileIn,
  NODE,
  rendered,
} from '../support/kubeadm-specs.js';
import { NEW_VERSION, OLD_VERSION, PROGRAMS } from './programs.js';

const V1BETA3_VERSION = 'v1.30.2';

/** A spec with every field that goes to kubeadm, and that the version can take. */
function fullSpec(isV1beta4: boolean, role: string) {
  const newer = (fields: object) => (isV1beta4 ? fields : {});
  const extraEnvs = [
    { name: 'A', value: '1' },
    { name: 'B', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
  ];
  const process = { extraArgs: { v: '2', empty: '' }, ...newer({ extraEnvs }) };
  const component = {
    ...process,
    extraVolumes: [{ name: 'a', hostPath: '/a', mountPath: '/a', readOnly: true, pathType: 'File' }],
  };
  const image = { imageRepository: 'images.example.test', imageTag: '3.5.16-0' };
  const localAPIEndpoint = { advertiseAddress: '10.0.0.7', bindPort: 7443 };
  const timeouts = [
    'controlPlaneComponentHealthCheck',
    'kubeletHealthCheck',
    'kubernetesAPICall',
    'etcdAPICall',
    'tlsBootstrap',
    'discovery',
  ];
  const shared = {
    nodeRegistration: {
      name: 'a',
      criSocket: 'unix:///run/a.sock',
      taints: [{ key: 'a', value: 'b', effect: 'NoExecute' }],
      kubeletExtraArgs: { 'max-pods': '20' },
      ignorePreflightErrors: ['Swap'],
      imagePullPolicy: 'Never',
      ...newer({ imagePullSerial: false }),
    },
    skipPhases: ['preflight'],
    patches: { directory: '/patches' },
    timeouts: Object.fromEntries(timeouts.map((name) => [`${name}Seconds`, 90])),
  };
  const token = 'aaaaaa.bbbbbbbbbbbbbbbb';
  return {
    clusterConfiguration: {
      apiServer: { ...component, certSANs: ['a.example.test'] },
      controllerManager: component,
      scheduler: component,
      etcd: { local: { ...process, ...image, dataDir: '/etcd', serverCertSANs: ['a'], peerCertSANs: ['b'] } },
      dns: image,
      certificatesDir: '/pki',
      imageRepository: 'images.example.test',
      caCertificateValidityPeriodDays: 900,
      ...newer({ encryptionAlgorithm: 'ECDSA-P256', certificateValidityPeriodDays: 90 }),
    },
    initConfiguration: {
      ...shared,
      localAPIEndpoint,
      bootstrapTokens: [{ token, description: 'a', ttlSeconds: 60, usages: ['authentication'] }],
    },
    joinConfiguration: {
      ...shared,
      caCertPath: '/pki/ca.crt',
      discovery: { tlsBootstrapToken: token },
      controlPlane: role === 'node' ? undefined : { localAPIEndpoint },
    },
  };
}

describe.for([
  { program: OLD_VERSION, kubernetesVersion: V1BETA3_VERSION },
  { program: OLD_VERSION, kubernetesVersion: OLD_VERSION },
  { program: NEW_VERSION, kubernetesVersion: NEW_VERSION },
])('kubeadm $program, with the configuration for $kubernetesVersion', ({ program, kubernetesVersion }) => {
  const isV1beta4 = kubernetesVersion !== V1BETA3_VERSION;

  /** kubeadm still reads v1beta3, but not the versions of Kubernetes that get it. */
  const configurationOf = (spec: object, launch = {}) =>
    kubeadmFileIn(rendered(spec, { ...launch, kubernetesVersion })).replace(V1BETA3_VERSION, program);

  function kubeadmConfig(args: string[], configuration: string) {
    const folder = mkdtempSync(join(tmpdir(), 'millwright-kubeadm-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'config.yaml'), configuration);
    return spawnSync(join(PROGRAMS, program, 'bin/kubeadm'), ['config', ...args, 'config.yaml'], {
      cwd: folder,
      encoding: 'utf8',
    });
  }
  const validate = (configuration: string) => kubeadmConfig(['validate', '--config'], configuration);

  // The tests have no default route, from which kubeadm would take the address.
  const localAPIEndpoint = { advertiseAddress: '10.0.0.7' };
  const least = { initConfiguration: { localAPIEndpoint }, joinConfiguration: { controlPlane: { localAPIEndpoint } } };

  test.for([FIRST_MASTER, JOINING_MASTER, NODE])('accepts it for %j', (launch) => {
    for (const spec of [launch === NODE ? {} : least, fullSpec(isV1beta4, launch.role)]) {
      const { stdout, stderr } = validate(configurationOf(spec, launch));
      expect(stdout, stderr).toBe('ok\n');
    }
  });

  test('would refuse a field that it does not know', () => {
    const { status, stderr } = validate(`${configurationOf({}, NODE)}surplus: true\n`);
    expect([status === 0, stderr]).toEqual([false, expect.stringContaining('unknown field "surplus"')]);
  });

  test('reads text as it was written', () => {
    // kubeadm itself leaves these three characters unescaped when it converts a document.
    const texts = AWKWARD_TEXTS.filter((text) => !/[\x7f\x85\u2028]/.test(text));
    const extraArgs = Object.fromEntries(texts.map((text, index) => [`a${index}`, text]));
    const configuration = configurationOf({ ...least, clusterConfiguration: { scheduler: { extraArgs } } });
    const { stdout, stderr } = kubeadmConfig(['migrate', '--old-config'], configuration);
    const read = parseAllDocuments(stdout).flatMap((document) => document.toJS().scheduler?.extraArgs ?? []);
    expect(Object.fromEntries(read.map(({ name, value }) => [name, value])), stderr).toEqual(extraArgs);
  });
});
