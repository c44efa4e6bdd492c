import { createHash, createPrivateKey, createPublicKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import type { Problem } from '../../contract/core/failures.js';
import type { ClusterKeys } from '../../contract/schemas/kubernetes.js';

// A cluster's certificate authorities, and the credentials that they sign.

const RSA = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256', publicExponent: new Uint8Array([1, 0, 1]) };

/** By kubeadm's `encryptionAlgorithm`. */
const ALGORITHMS = {
  'RSA-2048': { ...RSA, modulusLength: 2048 },
  'RSA-3072': { ...RSA, modulusLength: 3072 },
  'RSA-4096': { ...RSA, modulusLength: 4096 },
  'ECDSA-P256': { name: 'ECDSA', hash: 'SHA-256', namedCurve: 'P-256' },
  'ECDSA-P384': { name: 'ECDSA', hash: 'SHA-384', namedCurve: 'P-384' },
};

/** The fields of a `clusterConfiguration` that say what keys to make. */
export interface KeyOptions {
  encryptionAlgorithm?: keyof typeof ALGORITHMS;
  caCertificateValidityPeriodDays?: number;
}

export interface KeyPair {
  certificate: string;
  key: string;
}

const DAY_MS = 86_400_000;

/** A host whose clock is a little behind must not find a new certificate to be from the future. */
const BACKDATING_MS = 5 * 60_000;

/** The library takes long to load, and most commands need only the rest of this file. */
const loadX509 = (): Promise<typeof import('@peculiar/x509')> => import('@peculiar/x509');

export async function generateClusterKeys(options: KeyOptions = {}): Promise<ClusterKeys> {
  const { encryptionAlgorithm = 'RSA-2048', caCertificateValidityPeriodDays: days = 3650 } = options;
  const algorithm = ALGORITHMS[encryptionAlgorithm];
  const { BasicConstraintsExtension, KeyUsageFlags, KeyUsagesExtension, X509CertificateGenerator } = await loadX509();

  async function newAuthority(): Promise<KeyPair> {
    const keys = await newKeys(algorithm);
    const certificate = await X509CertificateGenerator.createSelfSigned({
      name: 'CN=kubernetes',
      keys,
      signingAlgorithm: algorithm,
      ...validFor(days * DAY_MS),
      extensions: [
        new BasicConstraintsExtension(true, 0, true),
        new KeyUsagesExtension(KeyUsageFlags.keyCertSign | KeyUsageFlags.digitalSignature, true),
        await (await loadX509()).SubjectKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
  }

  const [ca, etcd, proxy, signing] = await Promise.all([
    newAuthority(),
    newAuthority(),
    newAuthority(),
    newKeys(algorithm),
  ]);
  return { ca, etcd, proxy, sa: { certificate: pemOf(signing.publicKey), key: pemOf(signing.privateKey) } };
}

/** A client certificate with all rights in the cluster. Kubernetes cannot revoke one, so keep `lifeMs` short. */
export function mintAdministrator(ca: KeyPair, user: string, lifeMs: number): Promise<KeyPair> {
  return mintClient(ca, [{ O: ['system:masters'] }, { CN: [user] }], lifeMs);
}

export async function mintClient(ca: KeyPair, subject: Record<string, string[]>[], lifeMs: number): Promise<KeyPair> {
  const x509 = await loadX509();
  const caKey = createPrivateKey(ca.key);
  const curve = caKey.export({ format: 'jwk' }).crv;
  const signingAlgorithm = curve ? { name: 'ECDSA', hash: 'SHA-256', namedCurve: curve } : RSA;
  const der = caKey.export({ format: 'der', type: 'pkcs8' });
  const keys = await newKeys(ALGORITHMS['ECDSA-P256']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: new x509.X509Certificate(ca.certificate).subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, signingAlgorithm, false, ['sign']),
    signingAlgorithm,
    ...validFor(lifeMs),
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
}

/** How a joining machine knows the cluster's authority. */
export function caCertHashOf({ ca }: ClusterKeys): string {
  const publicKey = new X509Certificate(ca.certificate).publicKey.export({ format: 'der', type: 'spki' });
  return `sha256:${createHash('sha256').update(publicKey).digest('hex')}`;
}

/** What is wrong with keys that a user has given, beyond their shape. No message quotes them. */
export function keyProblems(keys: ClusterKeys): Problem[] {
  return Object.entries(keys).flatMap(([path, { certificate, key }]) => {
    try {
      const publicKey = path === 'sa' ? createPublicKey(certificate) : new X509Certificate(certificate).publicKey;
      if (key && !createPublicKey(key).equals(publicKey))
        return { path, message: "has a key that is not its certificate's" };
      const hasEnded = path !== 'sa' && Date.parse(new X509Certificate(certificate).validTo) < Date.now();
      return hasEnded ? { path, message: 'has a certificate that has expired' } : [];
    } catch {
      return { path, message: 'has a certificate or a key that cannot be read. A key must have no passphrase' };
    }
  });
}

function newKeys(algorithm: (typeof ALGORITHMS)[keyof typeof ALGORITHMS]): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
}

function validFor(lifeMs: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - BACKDATING_MS), notAfter: new Date(Date.now() + lifeMs) };
}

function pemOf(key: webcrypto.CryptoKey): string {
  return KeyObject.from(key)
    .export({ format: 'pem', type: key.type === 'public' ? 'spki' : 'pkcs8' })
    .toString();
}
