import type { Addons, KubernetesObject } from '../contract/schemas/kubernetes.js';
import { type Adapter, NotYet, persist, refusal } from './adapter.js';
import { type Api, describeError, hasCode, unlessMissing } from './api.js';
import { obstacleToServing } from './gate.js';

/** A new CustomResourceDefinition is served within a second or two. */
const FIRST_PASSES = 4;

/** The API has understood the object and will never take it. */
const INVALID = [400, 413, 415, 422];

interface AddonTerms {
  /** Soon gives up on objects that are not taken, since they may be waiting for a webhook that has no Node to run on. */
  mayLeaveSome: boolean;
  /** Called before each write. False means that a newer request has other add-ons. */
  claimWrite: () => Promise<boolean>;
}

/** Applies the add-ons on the server's side. An object that is not taken holds up no other. */
export async function applyAddons(
  adapter: Adapter,
  addons: Addons,
  { mayLeaveSome, claimWrite }: AddonTerms,
): Promise<'applied' | 'partial' | 'overtaken'> {
  let pending = addons.flatMap(({ name, strategy, objects }) =>
    objects.map((object) => ({ object, keepsExisting: strategy !== 'Reconcile', addon: name })),
  );
  let passes = 0;
  return persist(adapter, async () => {
    const paths = new ResourcePaths(adapter.api);
    const reasons: string[] = [];
    for (const item of pending) {
      const { object, keepsExisting, addon } = item;
      adapter.signal.throwIfAborted();
      try {
        const path = await paths.of(object);
        const exists = keepsExisting && (await adapter.api.request('GET', path).catch(unlessMissing));
        if (!exists) {
          if (!(await claimWrite())) return 'overtaken';
          await adapter.api.request('PATCH', `${path}?fieldManager=millwright&force=true`, object);
        }
        pending = pending.filter((other) => other !== item);
      } catch (error) {
        if (!(error instanceof NotYet) && !hasCode(error, 403, 404, 500, ...INVALID)) throw error;
        const reason = `add-on ${addon}: ${object.kind} ${object.metadata.name}: ${describeError(error)}`;
        if (hasCode(error, ...INVALID)) throw refusal(reason);
        reasons.push(reason);
      }
    }
    if (!reasons[0]) return 'applied';
    if (mayLeaveSome && ++passes === FIRST_PASSES) return 'partial';
    throw new NotYet(reasons[0]);
  });
}

interface Resource {
  name: string;
  kind: string;
  namespaced: boolean;
}

/** The client library's own generic calls drop the fields that its models lack, so objects are sent as they are. */
class ResourcePaths {
  private readonly groups = new Map<string, Resource[]>();

  constructor(private readonly api: Api) {}

  async of({ apiVersion, kind, metadata: { name, namespace } }: KubernetesObject): Promise<string> {
    const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
    if (!this.groups.has(root)) {
      const listed = (await this.api.request('GET', root).catch(unlessMissing)) as
        { resources: Resource[] } | undefined;
      this.groups.set(root, listed?.resources ?? []);
    }
    const resource = this.groups.get(root)?.find((one) => one.kind === kind && !one.name.includes('/'));
    if (!resource) throw new NotYet(`the API does not serve this kind in ${apiVersion}`);
    const scope = resource.namespaced ? `/namespaces/${encodeURIComponent(namespace || 'default')}` : '';
    return `${root}${scope}/${resource.name}/${encodeURIComponent(name)}`;
  }
}

/** Returns once any Node can run pods, which shows that the cluster has a network. */
export function awaitFirstNode(adapter: Adapter): Promise<void> {
  return persist(adapter, async () => {
    const obstacles = (await adapter.api.listNodes()).map(obstacleToServing);
    if (!obstacles.includes(undefined)) throw new NotYet(obstacles[0] ?? 'no Node has joined yet');
  });
}
