import type { Addons, KubernetesObject } from './schemas/kubernetes.js';
import type { MachineSpec } from './schemas/spec.js';

export const NO_NETWORK_PLUGIN =
  'the add-ons hold no network plugin. Unless the image has one, no Node becomes Ready until you install one, such as Calico or Cilium';

/** A plugin writes its configuration to the host, or has an operator do that. */
const SIGNS_OF_A_PLUGIN = /\/etc\/cni\/net\.d|operator\.tigera\.io|cilium\.io/;

export function hasNetworkPlugin(addons: Addons): boolean {
  return SIGNS_OF_A_PLUGIN.test(JSON.stringify(addons));
}

export const CSI_OFF_THE_HOST =
  "the EBS CSI driver's controller cannot use the masters' role, since it is not on the host's network. Unless you have given " +
  'it other credentials, no volume will attach. Add hostNetwork: true to its pod spec';

interface Workload {
  template?: { spec?: { hostNetwork?: boolean } };
}

function isCsiControllerOffTheHost({ kind, spec }: KubernetesObject): boolean {
  const pod = kind === 'Deployment' ? (spec as Workload | undefined)?.template?.spec : undefined;
  return pod !== undefined && !pod.hostNetwork && JSON.stringify(pod).includes('aws-ebs-csi-driver:');
}

/** A token's reply crosses one hop by default, and so reaches no pod that has a network of its own. */
function letsPodsUseRole({ instanceMetadataOptions: options }: MachineSpec): boolean {
  return options?.httpTokens === 'optional' || (options?.httpPutResponseHopLimit ?? 1) > 1;
}

/** What would not work in a new cluster with these add-ons and masters. */
export function warningsOfAddons(addons: Addons, masters: MachineSpec[]): string[] {
  if (masters.length === 0) return [];
  const isCsiCutOff =
    !masters.every(letsPodsUseRole) && addons.some(({ objects }) => objects.some(isCsiControllerOffTheHost));
  return [...(hasNetworkPlugin(addons) ? [] : [NO_NETWORK_PLUGIN]), ...(isCsiCutOff ? [CSI_OFF_THE_HOST] : [])];
}
