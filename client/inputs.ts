import type {
  Bootstrap,
  CreateMachinesRequest,
  MachineEntry,
  RequestOf,
  WorkflowName,
} from '../contract/schemas/requests.js';

/** Bootstrap data as the library takes it. `text` may be bytes, and is sealed before it leaves this process. */
export type BootstrapInput = Omit<Bootstrap, 'text'> & { text?: string | Uint8Array };

type WithBootstrapInput<T> = Omit<T, 'bootstrap'> & { bootstrap?: BootstrapInput };

export type MachineInput = WithBootstrapInput<MachineEntry>;

/** What the library takes for a workflow: its request, in which bootstrap data may be bytes. */
export type InputOf<W extends WorkflowName> = W extends 'createMachine'
  ? WithBootstrapInput<RequestOf<W>>
  : W extends 'createMachines'
    ? WithBootstrapInput<Omit<CreateMachinesRequest, 'machines'>> & { machines: MachineInput[] }
    : RequestOf<W>;
