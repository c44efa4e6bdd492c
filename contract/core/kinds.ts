// The states and kinds that results give. Later releases may add to them.

/** An instance's state as EC2 names it, or `waiting` for a machine that has yet to launch. */
export type MachineState = 'waiting' | 'pending' | 'running' | 'stopping' | 'stopped' | 'shutting-down' | 'terminated';

/** An instance's health in a load balancer, as AWS names it for a target group. */
export type TargetState =
  'initial' | 'healthy' | 'unhealthy' | 'unhealthy.draining' | 'unused' | 'draining' | 'unavailable';

/** What an entry of a `CleanupReport` is about. */
export type ResourceKind =
  | 'instance'
  | 'address'
  | 'host'
  | 'volume'
  | 'object'
  | 'secret'
  | 'parameter'
  | 'target'
  | 'classic-target'
  | 'bucket'
  | 'keys'
  | 'launch'
  | 'tags'
  | 'machine'
  | 'pool';

/** What an audit can find. */
export type FindingKind =
  | 'left-behind'
  | 'expired-data'
  | 'unusable-data'
  | `instance-${'stopped' | 'gone' | 'impaired' | 'pending' | 'ending' | 'unread'}`
  | `node-${'unhealthy' | 'unread'}`
  | 'pool-short'
  | 'certificates'
  | 'drift'
  | 'unrecorded-instance'
  | 'unrecorded-resource'
  | 'unfinished'
  | 'unsearched';
