/** What bootstrap data does about the cluster. `chooses`: it holds both commands, and picks one as it runs. */
export interface ClusterStart {
  effect: 'starts' | 'chooses' | 'joins';
  /** In our own words, since the data's are secret. */
  command: string;
}
