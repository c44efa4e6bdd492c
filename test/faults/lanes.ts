import { type Rig, type Servers, startRig } from '../support/rig.js';
import { makeBystanders } from './bystanders.js';
import { serveStrikableHooks } from './hooks.js';

export interface Lane {
  rig: Rig;
  standBeside: Awaited<ReturnType<typeof makeBystanders>>;
  hooks: object;
  uses: number;
}

const SETTINGS = {
  MILLWRIGHT_AWS_TIMEOUT: '5s',
  MILLWRIGHT_LAG_WINDOW: '6s',
  MILLWRIGHT_POLL_INTERVAL: '300ms',
};

/** moto keeps terminated instances, and every look at an account takes longer for each. */
const USES_OF_A_LANE = 45;

/** Rigs for cases that run side by side. A case has its account and its worker to itself. */
export class Lanes {
  private readonly idle: Lane[] = [];

  constructor(
    private readonly servers: Servers,
    private readonly options: { command?: string; settings?: object } = {},
  ) {}

  /** A lane in which a case has failed is not used again. */
  async use<T>(work: (lane: Lane) => Promise<T>): Promise<T> {
    const lane = this.idle.pop() ?? (await this.open());
    try {
      const result = await work(lane);
      if (++lane.uses < USES_OF_A_LANE) this.idle.push(lane);
      else await lane.rig.stop();
      return result;
    } catch (error) {
      await lane.rig.stop();
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.idle.splice(0).map(({ rig }) => rig.stop()));
  }

  private async open(): Promise<Lane> {
    const { command, settings } = this.options;
    const rig = await startRig(this.servers, { ...SETTINGS, ...settings }, { command });
    const { hooks } = serveStrikableHooks(rig);
    return { rig, hooks, standBeside: await makeBystanders(rig), uses: 0 };
  }
}
