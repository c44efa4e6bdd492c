import type { InputOf, Machine, ResultOf, WorkflowName } from '../client/index.js';
import type { Holding, Stack } from '../testing/index.js';
import { CommandError } from './exit.js';
import { follow } from './follow.js';
import { count, print } from './output/terminal.js';

export function step(title: string): void {
  print(['', title], 'bold');
}

export function show(lines: string[]): void {
  print(lines.map((line) => line && `  ${line}`));
}

export function verify(isSo: boolean, claim: string): void {
  if (!isSo) throw new CommandError('Failed', `This check failed: ${claim}.`);
  print(`  ok: ${claim}`, 'green');
}

const isSameList = (a: string[], b: string[]): boolean => a.toSorted().join() === b.toSorted().join();

/** Runs the demo's workflows, and looks at the emulator. */
export class Stage {
  readonly signal: AbortSignal;

  constructor(readonly stack: Stack) {
    const stop = new AbortController();
    void stack.ended.then((part) => stop.abort(new CommandError('Failed', `${part} stopped unexpectedly.`)));
    this.signal = stop.signal;
  }

  async execute<W extends WorkflowName>(workflow: W, request: InputOf<W>): Promise<ResultOf<W>> {
    const { millwright, temporal: client } = this.stack;
    const operation = await millwright.start(workflow, request);
    await follow({ client, millwright, keysTaken: 0 }, [operation], this.signal);
    return operation.result();
  }

  /** Verifies that the emulator holds exactly these machines, each in every target group, and this much data. */
  async expectHoldings(machines: Machine[], stored: { buckets: number; objects: number }): Promise<void> {
    const holdings = await this.stack.holdings();
    const held = (wanted: Holding['kind']): string[] =>
      holdings.filter(({ kind }) => kind === wanted).map(({ id }) => id);
    const ids = machines.map(({ instanceId }) => instanceId);
    const targets = this.stack.network.controlPlaneTargetGroups.flatMap(({ arn }) => ids.map((id) => `${arn} ${id}`));
    const counts = (['instance', 'target', 'bucket', 'object'] as const).map((kind) => count(held(kind).length, kind));
    verify(
      isSameList(held('instance'), ids) &&
        isSameList(held('target'), targets) &&
        held('bucket').length === stored.buckets &&
        held('object').length === stored.objects,
      `AWS holds ${counts.join(', ')}`,
    );
  }
}
