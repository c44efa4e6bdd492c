import type { Addons } from './schemas/kubernetes.js';

export const NO_NETWORK_PLUGIN =
  'the add-ons hold no network plugin. Unless the image has one, no Node becomes Ready until you install one, such as Calico or Cilium';

/** A plugin writes its configuration to the host, or has an operator do that. */
const SIGNS_OF_A_PLUGIN = /\/etc\/cni\/net\.d|operator\.tigera\.io|cilium\.io/;

export function hasNetworkPlugin(addons: Addons): boolean {
  return SIGNS_OF_A_PLUGIN.test(JSON.stringify(addons));
}
