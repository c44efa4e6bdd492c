import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Rig } from '../support/rig.js';
import { GATEWAY, type Host } from './hosts.js';

const PORT = 6443;

export const ENDPOINT = `${GATEWAY}:${PORT}`;

/** Stands in for a network load balancer with a TCP health check, and tells the emulator how each target fares. */
export async function runBalancer({ proxy, aws }: Rig, TargetGroupArn: string, liveHosts: () => Host[]) {
  const connections = new Map<Socket, Host>();
  let targets: Host[] = [];
  let [turn, isStopping] = [0, false];
  const balancer = {
    /** Picks targets that are to fail their health checks, though they answer. */
    isFailing: (_host: Host) => false,
    async stop() {
      isStopping = true;
      await checking;
      for (const socket of connections.keys()) socket.destroy();
      await once(server.close(), 'close');
    },
  };

  const server = createServer((client) => {
    const target = targets[turn++ % targets.length];
    if (!target) return client.destroy();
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
        masters.map(async (host) => !balancer.isFailing(host) && (await isListening(host))),
      );
      for (const [index, { instanceId }] of masters.entries())
        proxy.setCondition(instanceId, { targetHealth: answers[index] ? undefined : 'Target.FailedHealthChecks' });
      const { TargetHealthDescriptions } = await aws.elbv2.describeTargetHealth({ TargetGroupArn });
      const healthy = TargetHealthDescriptions.filter(({ TargetHealth }) => TargetHealth.State === 'healthy').map(
        ({ Target }) => Target.Id,
      );
      targets = masters.filter(({ instanceId }) => healthy.includes(instanceId));
      for (const [socket, host] of connections) if (!host.isUp) socket.destroy();
    }
  }

  proxy.configure({ newInstances: { targetHealth: 'Elb.InitialHealthChecking' } });
  await once(server.listen(PORT, GATEWAY), 'listening');
  const checking = check();
  return balancer;
}

async function isListening({ address }: Host) {
  const socket = connect(PORT, address).on('error', () => undefined);
  return once(socket, 'connect', { signal: AbortSignal.timeout(1000) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
