import { expect, test } from 'vitest';
import { dnsImageFor, obstacleToJoining } from '../../kubernetes/configuration.js';
import { overdueChange } from '../../planning/age.js';

const NOW = Date.parse('2027-06-01T00:00:00Z');
const daysAgo = (days) => NOW - days * 86_400_000;
const master = (certificateDays = 365) => ({ role: 'control-plane', kubeadm: { fields: {}, certificateDays } });

test.each([
  ['a master with 31 days left', master(), 334, undefined],
  ['a master with 30 days left', master(), 335, 'certificates'],
  ['a master that asks for 60 days', { ...master(), certificatesExpiryDays: 60 }, 306, 'certificates'],
  ['a new master with certificates of 20 days', master(20), 1, undefined],
  ['the same master, half way', master(20), 10, 'certificates'],
  ['a master with data of its own', { role: 'control-plane' }, 400, undefined],
  ['a node', { ...master(), role: 'node' }, 400, undefined],
  ['a node made before rolloutAfter', { role: 'node', rolloutAfter: '2027-05-31T00:00:00Z' }, 2, 'rolloutAfter'],
  ['a node made after it', { role: 'node', rolloutAfter: '2027-05-01T00:00:00Z' }, 2, undefined],
  ['a node whose rolloutAfter is to come', { role: 'node', rolloutAfter: '2027-06-02T00:00:00Z' }, 2, undefined],
])('what is overdue of %s', (_, limits, age, path) => {
  expect(overdueChange(limits, daysAgo(age), NOW)?.path).toBe(path);
});

const COREDNS = 'registry.k8s.io/coredns/coredns:v1.12.0';

test.each([
  [{}, COREDNS, COREDNS],
  [{ dns: { imageTag: 'v1.12.1' } }, COREDNS, 'registry.k8s.io/coredns/coredns:v1.12.1'],
  [{ imageRepository: 'mirror.test:5000/k8s' }, COREDNS, 'mirror.test:5000/k8s/coredns:v1.12.0'],
  [{ imageRepository: 'a.test', dns: { imageRepository: 'b.test' } }, COREDNS, 'b.test/coredns:v1.12.0'],
  [{ imageRepository: 'registry.k8s.io' }, 'mirror.test:5000/coredns:v1.12.0', COREDNS],
  [{ dns: { imageTag: 'v2' } }, 'mirror.test:5000/coredns:v1@sha256:ab', 'mirror.test:5000/coredns:v2'],
])("CoreDNS's image for %j, from %s", (configuration, current, wanted) => {
  expect(dnsImageFor(configuration, current)).toBe(wanted);
});

test.each([
  ['v1beta3', 'v1.36.0', false],
  ['v1beta3', 'v1.37.0', true],
  ['v1beta4', 'v1.37.0', false],
])('a kubeadm-config of %s keeps kubeadm %s from joining: %s', (form, version, isRefused) => {
  expect(obstacleToJoining({ apiVersion: `kubeadm.k8s.io/${form}` }, version) !== undefined).toBe(isRefused);
});
