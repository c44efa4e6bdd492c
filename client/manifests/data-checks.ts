import { checkDelivery } from '../../bootstrap/delivery.js';
import { readPayload } from '../../bootstrap/payload.js';
import { warningsOfAddons } from '../../contract/addons.js';
import { DATA_FIELDS, userDataFormatOf } from '../../contract/bootstrap.js';
import { type Problem, RequestError } from '../../contract/core/failures.js';
import { MAX_POOL_BYTES } from '../../contract/core/limits.js';
import { jsonBytes } from '../../contract/core/lists.js';
import { withoutSealedParts } from '../../contract/sealed-parts.js';
import { generateKey } from '../../sealing/keys.js';
import type { MachineInput, PoolInput } from '../inputs.js';
import { prepareRequest } from '../prepare.js';
import { dataIn } from './bootstrap.js';
import type { LoadedManifests } from './manifests.js';
import { describeProblem, ManifestError } from './problems.js';
import { renderOffline, SOME_ENDPOINT } from './rendered.js';

const FORMATS_DIFFER = "the spec must say format: ignition if the machine's spec has ignition, and only then";

/** Checks the bootstrap data as a worker would after unsealing it. Returns the warnings. */
export async function checkBootstrapData(manifests: LoadedManifests): Promise<string[]> {
  const { cluster, machines, pools } = manifests.requestSoFar();
  const problems: Problem[] = [];
  const warnings: Problem[] = [];
  // Many machines often share one large text and one spec, so each pair is checked once.
  const seen = new Map<unknown, Set<string>>();

  for (const [list, entries] of Object.entries({ machines, pools })) {
    const uses = entries.flatMap((entry: MachineInput | PoolInput, index) =>
      DATA_FIELDS.map((field) => ({
        role: 'node' as const,
        ...entry,
        index,
        field,
        bootstrap: (entry as MachineInput)[field],
      })),
    );
    for (const { index, field, name, role, kubernetesVersion, bootstrap, spec } of uses) {
      const text = bootstrap?.text?.length ? bootstrap.text : bootstrap?.insecureText;
      if (!bootstrap || !text || (bootstrap.format === 'kubeadm' && !kubernetesVersion)) continue;
      const { format } = bootstrap;
      const asWhat = format === 'kubeadm' ? [role, kubernetesVersion] : format;
      const way = JSON.stringify([asWhat, spec.cloudInit, spec.ignition, spec.uncompressedUserData, spec.ami]);
      if (seen.get(text)?.has(way)) continue;
      seen.set(text, (seen.get(text) ?? new Set<string>()).add(way));

      // Data from an option has no line in the files, so the message names the machine.
      const whose = machines.length + pools.length > 1 && manifests.hasEntries ? `for ${name}, ` : '';
      const at = (message: string): Problem => ({ path: `${list}[${index}].${field}`, message: whose + message });
      try {
        const forms =
          format === 'kubeadm'
            ? (role === 'node' ? [false] : [true, false]).map((starts) =>
                renderOffline(text, cluster, { role, kubernetesVersion }, { starts, keys: manifests.keys }),
              )
            : [{ format, data: Buffer.from(text) }];
        for (const form of forms) {
          if (format === 'kubeadm' && form.format !== userDataFormatOf(format, spec))
            throw RequestError.at('', FORMATS_DIFFER);
          const payload = await readPayload(form.format, form.data);
          const found = [...payload.warnings, ...checkDelivery(payload, spec).warnings];
          warnings.push(...found.map((warning) => at(warning.replace(/^bootstrap: /, ''))));
        }
      } catch (error) {
        if (!(error instanceof RequestError)) throw error;
        problems.push(...error.problems.map(({ message }) => at(message)));
      }
    }
  }
  if (problems.length > 0) throw new ManifestError(manifests.locate(problems));
  return manifests.locate(warnings).map(describeProblem);
}

/** The engine's plan gives these warnings too, so they are not among the files' own. */
export function addonWarnings(manifests: LoadedManifests): string[] {
  const { machines } = manifests.requestSoFar();
  const masters = machines.filter(({ role, bootstrap }) => role === 'control-plane' && bootstrap?.format === 'kubeadm');
  return manifests.addons
    ? warningsOfAddons(
        manifests.addons,
        masters.map(({ spec }) => spec),
      )
    : [];
}

/** Placeholders for what valid files may still lack. Any value will do to measure a request. */
const STAND_INS = { name: 'c', region: 'us-east-1', s3Bucket: { name: 'bucket' } };

/** Seals the request as a create would, with a key that is then thrown away, and refuses it if it is too large. */
export async function checkRequestSize(manifests: LoadedManifests): Promise<void> {
  const { cluster: given, machines, pools } = manifests.requestSoFar();
  const subnets = given.subnets?.length ? given.subnets : [{ id: 'subnet-0' }];
  const kubernetes = given.kubernetes && { endpoint: SOME_ENDPOINT, ...given.kubernetes };
  const cluster = { ...STAND_INS, ...given, subnets, kubernetes };
  const completed = <T extends MachineInput | PoolInput>(entry: T): T => ({
    ...((!entry.spec.ami?.id || entry.bootstrap?.format === 'kubeadm') && { kubernetesVersion: 'v1.0' }),
    ...entry,
    bootstrap: dataIn(entry.bootstrap) ? entry.bootstrap : undefined,
  });
  const request = { cluster, machines: machines.map(completed), pools: pools.map(completed) };

  try {
    const sealed = await prepareRequest('planCluster', request, generateKey());
    const problems = (sealed.pools ?? []).flatMap((pool, index) => {
      const size = jsonBytes({
        ...pool,
        cluster: withoutSealedParts(cluster),
        bootstrap: pool.bootstrap ?? sealed.bootstrap,
      });
      const message =
        `makes the pool ${size} bytes once sealed, and the limit is ${MAX_POOL_BYTES}. ` +
        'Put the data in S3 and give bootstrap.s3Uri';
      return size > MAX_POOL_BYTES ? [{ path: `pools[${index}].bootstrap`, message }] : [];
    });
    if (problems.length > 0) throw new RequestError(problems);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const problems = manifests.locate(error.problems);
    throw new ManifestError(problems.map((problem) => ({ ...problem, path: problem.path || 'request' })));
  }
}
