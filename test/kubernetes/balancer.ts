import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Rig } from '../support/rig.js';
import { GATEWAY, type Host } from './hosts.js';

const PORT = 6443;

export const ENDPOINT = `${GATEWAY}:${PORT}`;

/**
 * Stands in for a network load balancer with a TCP health check, and tells the emulator how each target fares.
 * As AWS's does, it goes on sending to a deregistered target for a while: `lingerMs`.
 */
export async function runBalancer({ proxy, aws }: Rig, TargetGroupArn: string, liveHosts: () => Host[], lingerMs = 0) {
  const connections = new Map<Socket, Host>();
  let targets: Host[] = [];
  const lastHealthyAt = new Map<string, number>();
  let [turn, isStopping] = [0, false];
  const balancer = {
    /** Picks targets that are to fail their health checks, though they answer. */
    isFailing: (_host: Host) => false,
    /** While this is set, it passes nothing. */
    isCut: false,
    /** The hosts that are registered, healthy or not. */
    registered: [] as Host[],
    /** Whether new connections may go to the host. */
    isTarget: (host: Host) => targets.includes(host),
    async stop() {
      isStopping = true;
      await checking;
      for (const socket of connections.keys()) socket.destroy();
      await once(server.close(), 'close');
    },
  };

  const server = createServer((client) => {
    const target = targets[turn++ % targets.length];
    if (!target || balancer.isCut) return client.destroy();
    const upstream = connect(PORT, target.address);
    connections.set(client, target);
    client.on('error', () => undefined).on('close', () => connections.delete(client) && upstream.destroy());
    upstream.on('error', () => undefined).on('close', () => client.destroy());
    return client.pipe(upstream).pipe(client);
  });

  async function check() {
    for (; !isStopping; await sleep(500)) {
      const masters = liveHosts().filter(({ isMaster }) => isMaster);
      const answers = await Promise.all(
        masters.map(async (host) => !balancer.isFailing(host) && !isSeenToHang(host) && (await isListening(host))),
      );
      for (const [index, { instanceId }] of masters.entries())
        proxy.setCondition(instanceId, { targetHealth: answers[index] ? undefined : 'Target.FailedHealthChecks' });
      const { TargetHealthDescriptions } = await aws.elbv2.describeTargetHealth({ TargetGroupArn });
      const healthy = TargetHealthDescriptions.filter(({ TargetHealth }) => TargetHealth.State === 'healthy').map(
        ({ Target }) => Target.Id,
      );
      const isListed = ({ instanceId }: Host) =>
        TargetHealthDescriptions.some(({ Target }) => Target.Id === instanceId);
      const lingers = (host: Host) => !isListed(host) && Date.now() - lastHealthyAt.get(host.instanceId) < lingerMs;
      for (const id of healthy) lastHealthyAt.set(id, Date.now());
      balancer.registered = masters.filter(isListed);
      targets = masters.filter((host) => healthy.includes(host.instanceId) || lingers(host));
      for (const [socket, host] of connections)
        if (!host.isUp || isSeenToHang(host) || balancer.isCut) socket.destroy();
    }
  }

  proxy.configure({ newInstances: { targetHealth: 'Elb.InitialHealthChecking' } });
  await once(server.listen(PORT, GATEWAY), 'listening');
  const checking = check();
  return balancer;
}

/** The template's balancer asks for `/readyz`, so it notices a hung master after two checks, and resets its connections. */
const isSeenToHang = ({ frozenAt }: Host) => Date.now() - frozenAt > 14_000;

async function isListening({ address }: Host) {
  const socket = connect(PORT, address).on('error', () => undefined);
  return once(socket, 'connect', { signal: AbortSignal.timeout(1000) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
