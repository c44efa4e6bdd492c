import { DATA_FIELDS } from '../contract/data-fields.js';
import type {
  Bootstrap,
  CreateMachinesRequest,
  MachineEntry,
  Pool,
  RequestOf,
  WorkflowName,
} from '../contract/schemas/requests.js';

/** Bootstrap data as the library takes it. `text` may be bytes, and is sealed before it leaves this process. */
export type BootstrapInput = Omit<Bootstrap, 'text'> & { text?: string | Uint8Array };

type DataField = (typeof DATA_FIELDS)[number];

type WithBootstrapInput<T> = { [Key in keyof T]: Key extends DataField ? BootstrapInput : T[Key] };

export type MachineInput = WithBootstrapInput<MachineEntry>;

export type PoolInput = WithBootstrapInput<Pool>;

/** What the library takes for a workflow: its request, in which bootstrap data may be bytes. */
export type InputOf<W extends WorkflowName> = W extends 'createMachine' | 'replaceMachine' | 'replacePool'
  ? WithBootstrapInput<RequestOf<W>>
  : W extends 'createMachines'
    ? WithBootstrapInput<Omit<CreateMachinesRequest, 'machines'>> & { machines: MachineInput[] }
    : W extends 'planCluster' | 'applyCluster' | 'checkAccount'
      ? WithBootstrapInput<Omit<RequestOf<W>, 'machines' | 'pools'>> & {
          machines?: MachineInput[];
          pools?: PoolInput[];
        }
      : RequestOf<W>;
