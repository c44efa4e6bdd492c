/** A machine that is spread over zones. */
export interface SpreadMachine {
  name: string;
  zoneIndex: number;
  /** Where it is, if it exists. */
  zone?: string;
  /** The machine was placed under a request that allowed other subnets. */
  mayMove: boolean;
}

/** Each machine's zone, with as even a spread and as few moves as possible. `zones` must be sorted by name. */
export function spreadOver(zones: string[], spread: SpreadMachine[]): Map<string, string> {
  const chosen = new Map<string, string>();
  const countIn = (zone: string): number => [...chosen.values()].filter((other) => other === zone).length;
  const [share, extra] = [Math.floor(spread.length / zones.length), spread.length % zones.length];
  const hasRoom = (zone: string): boolean =>
    countIn(zone) < share ||
    (countIn(zone) === share && zones.filter((other) => countIn(other) > share).length < extra);

  const choices: ((machine: SpreadMachine) => string | undefined)[] = [
    ({ zone, mayMove }) => (mayMove ? undefined : zone),
    (machine) => zones.find((zone) => zone === machine.zone && hasRoom(zone)),
    // Machines that launch side by side each work this out alone, and must agree whichever of them exist yet.
    ({ zoneIndex }) => zones.find((zone, index) => index === zoneIndex % zones.length && hasRoom(zone)),
    () => zones.toSorted((a, b) => countIn(a) - countIn(b))[0],
  ];
  for (const choose of choices) {
    for (const machine of spread.toSorted((a, b) => a.zoneIndex - b.zoneIndex)) {
      const zone = chosen.get(machine.name) ?? choose(machine);
      if (zone) chosen.set(machine.name, zone);
    }
  }
  return chosen;
}
