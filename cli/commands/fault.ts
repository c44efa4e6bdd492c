import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { listen } from '../../testing/proxy/listener.js';
import { LOOPBACK } from '../../testing/servers/ports.js';
import { CommandError, messageOf, usageError } from '../exit.js';
import { type FaultFlags, faultOf, type FaultRequest } from '../faults.js';
import type { Flags } from '../flags.js';
import { say } from '../output/terminal.js';

const ANSWER_TIMEOUT_MS = 30_000;

interface Answer {
  injected?: true;
  refusal?: string;
}

export async function fault({ name, json: isJson, ...flags }: Flags & FaultFlags, words: string[]): Promise<void> {
  // A mistake in the arguments needs no stack to be found.
  faultOf({ words, flags });
  const { injected, refusal } = await send({ words, flags }).catch((): Answer => ({}));
  if (refusal) throw usageError(refusal);
  if (!injected) {
    throw new CommandError('Unreachable', [
      `No dev stack answers at MILLWRIGHT_FAULT_PORT (${process.env.MILLWRIGHT_FAULT_PORT || 'not set'}).`,
      'Run `millwright dev` in another terminal, and use the settings that it prints.',
    ]);
  }
  say(words[0] === 'clear' ? 'The faults are cleared.' : 'The fault is injected.');
}

/** The environment names only a port, and an agent of its own knows no proxy, so this cannot leave loopback. */
async function send(body: FaultRequest): Promise<Answer> {
  const port = Number(process.env.MILLWRIGHT_FAULT_PORT);
  if (!port) return {};
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const sent = request({ host: LOOPBACK, port, method: 'PUT', agent: false, signal }).end(JSON.stringify(body));
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  return { ...((await json(response)) as Answer) };
}

/** Listens for `millwright fault` on loopback, apart from the emulator so that an outage can be ended. */
export function serveFaults(inject: (request: FaultRequest) => Promise<void>): ReturnType<typeof listen> {
  async function answer(incoming: IncomingMessage): Promise<Answer> {
    // A page in a browser may POST to any port, but may not PUT.
    if (incoming.method !== 'PUT') return { refusal: 'Only `millwright fault` is served here.' };
    await inject((await json(incoming)) as FaultRequest);
    return { injected: true };
  }
  return listen((incoming, response) => {
    void answer(incoming)
      .catch((error: unknown): Answer => ({ refusal: messageOf(error) }))
      .then((body) => response.end(JSON.stringify(body)));
  });
}
