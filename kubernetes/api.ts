import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { type IncomingMessage, type RequestOptions, STATUS_CODES } from 'node:http';
import { request as httpsRequest, type RequestOptions as HttpsOptions } from 'node:https';
import { dirname, resolve as resolvePath } from 'node:path';
import { type Duplex, Writable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import {
  ApiException,
  AppsV1Api,
  AuthorizationV1Api,
  CoordinationV1Api,
  CoreV1Api,
  createConfiguration,
  Exec,
  HttpMethod,
  KubeConfig,
  PortForward,
  RbacAuthorizationV1Api,
  ServerConfiguration,
  type V1Pod,
  type V1Status,
} from '@kubernetes/client-node';
import { parse } from 'yaml';
import { type KeyPair, mintAdministrator } from '../bootstrap/kubeadm/keys.js';
import { type ListNodes, nodeLister } from './node-list.js';

export const SYSTEM = 'kube-system';

/** The client library sets no timeout, and a call hangs for as long as etcd has no leader. */
export const CALL_TIMEOUT_MS = 10_000;

export interface Api {
  server: string;
  core: CoreV1Api;
  apps: AppsV1Api;
  rbac: RbacAuthorizationV1Api;
  coordination: CoordinationV1Api;
  authorization: AuthorizationV1Api;
  listNodes: ListNodes;
  /** For objects of any kind. A PATCH is a server-side apply. */
  request: (method: 'GET' | 'PATCH', path: string, body?: object) => Promise<unknown>;
  /** Runs a command in the pod's first container. A command that fails does not throw. */
  exec: (pod: V1Pod, command: string[]) => Promise<CommandResult>;
  /** Joins `stream` to a port of the pod, until either of them closes. It never pauses the pod. */
  forward: (pod: V1Pod, port: number, stream: Duplex) => Promise<void>;
}

interface WebSocket {
  terminate: () => void;
  on: (event: 'close', listener: () => void) => unknown;
}

interface CommandResult {
  succeeded: boolean;
  stdout: string;
  stderr: string;
}

/** Clients for the current context of a kubeconfig file. */
export function connect(kubeconfig: string): Api {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const server = config.getCurrentCluster()?.server;
  if (!server) throw new Error('it has no current context with a cluster');
  followTokenFile(config, kubeconfig);
  return clientsFor(config, server);
}

const CREDENTIAL_LIFE_MS = 60 * 60_000;

/** Clients that sign in with short-lived certificates, which they mint from the cluster's own authority. */
export function connectAsAdministrator(endpoint: string, ca: KeyPair): Api {
  const server = `https://${endpoint}`;
  const config = new KubeConfig();
  const caData = Buffer.from(ca.certificate).toString('base64');
  config.loadFromClusterAndUser({ name: 'cluster', server, caData, skipTLSVerify: false }, { name: 'worker' });
  let latest: { credential: Promise<KeyPair>; at: number } | undefined;
  config.addAuthenticator({
    isAuthProvider: () => true,
    async applyAuthentication(_user, options: HttpsOptions) {
      if (!latest || Date.now() - latest.at > CREDENTIAL_LIFE_MS / 2)
        latest = { credential: mintAdministrator(ca, 'millwright-worker', CREDENTIAL_LIFE_MS), at: Date.now() };
      const { certificate, key } = await latest.credential;
      Object.assign(options, { cert: certificate, key });
    },
  });
  return clientsFor(config, server);
}

function clientsFor(config: KubeConfig, server: string): Api {
  const configuration = createConfiguration({
    baseServer: new ServerConfiguration(server, {}),
    authMethods: { default: config },
    promiseMiddleware: [
      {
        pre(request) {
          request.setSignal(AbortSignal.timeout(CALL_TIMEOUT_MS));
          if (request.getHttpMethod() === HttpMethod.PATCH)
            request.setHeaderParam('Content-Type', 'application/strategic-merge-patch+json');
          return Promise.resolve(request);
        },
        post: (response) => Promise.resolve(response),
      },
    ],
  });
  const core = new CoreV1Api(configuration);
  return {
    server,
    core,
    listNodes: nodeLister(core),
    apps: new AppsV1Api(configuration),
    coordination: new CoordinationV1Api(configuration),
    rbac: new RbacAuthorizationV1Api(configuration),
    authorization: new AuthorizationV1Api(configuration),
    exec: (pod, command) => exec(config, pod, command),
    forward: (pod, port, stream) => forward(config, pod, port, stream),
    request: (method, path, body) => request(config, method, server + path, body),
  };
}

async function request(config: KubeConfig, method: string, url: string, body?: object): Promise<unknown> {
  const options = { method, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) };
  await config.applyToHTTPSOptions(options);
  const sent = httpsRequest(url, options);
  // The API server answers 406 to a discovery that has this type.
  if (body) sent.setHeader('Content-Type', 'application/apply-patch+yaml');
  const [response] = (await once(sent.end(body && JSON.stringify(body)), 'response')) as [IncomingMessage];
  const [status = 0, text] = [response.statusCode, await readText(response)];
  if (status >= 300) throw new ApiException(status, response.statusMessage ?? '', text, {});
  return JSON.parse(text);
}

/** The library ignores a user's `tokenFile`. The file is read for each call, since a pod's token is renewed in place. */
function followTokenFile(config: KubeConfig, kubeconfig: string): void {
  const { users } = parse(readFileSync(kubeconfig, 'utf8'), { uniqueKeys: false, logLevel: 'error' }) as {
    users?: { name: string; user?: { tokenFile?: string } }[];
  };
  const tokenFile = users?.find(({ name }) => name === config.getCurrentUser()?.name)?.user?.tokenFile;
  if (!tokenFile) return;
  const path = resolvePath(dirname(kubeconfig), tokenFile);
  // As for kubectl, the file outranks a `token` beside it.
  config.users = config.users.map((user) => ({ ...user, token: undefined }));
  config.addAuthenticator({
    isAuthProvider: () => true,
    async applyAuthentication(_user, options: RequestOptions) {
      const token = (await readFile(path, 'utf8')).trim();
      Object.assign((options.headers ??= {}), { Authorization: `Bearer ${token}` });
    },
  });
}

/** The library's own promise resolves on connecting, so this waits for the command's status. */
function exec(config: KubeConfig, { metadata, spec }: V1Pod, command: string[]): Promise<CommandResult> {
  const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const text = (stream: keyof typeof output): string => Buffer.concat(output[stream]).toString();
  const sink = (stream: keyof typeof output): Writable =>
    new Writable({
      write(chunk: Buffer, _encoding, done): void {
        output[stream].push(chunk);
        done();
      },
    });
  const name = metadata?.name ?? '';
  const container = spec?.containers[0]?.name ?? '';
  return new Promise((resolve, reject) => {
    const timeout = AbortSignal.timeout(2 * CALL_TIMEOUT_MS);
    timeout.addEventListener('abort', () => reject(new Error(`pod ${name} did not answer`)));
    const onStatus = ({ status }: V1Status): void =>
      resolve({ succeeded: status === 'Success', stdout: text('stdout'), stderr: text('stderr') });
    new Exec(config)
      .exec(SYSTEM, name, container, command, sink('stdout'), sink('stderr'), null, false, onStatus)
      .then((socket: WebSocket) => {
        if (timeout.aborted) socket.terminate();
        timeout.addEventListener('abort', () => socket.terminate());
        socket.on('close', () => reject(new Error(`the connection to pod ${name} was closed`)));
      })
      .catch((error: unknown) => reject(new Error(`no command can be run in pod ${name}: ${describeError(error)}`)));
  });
}

async function forward(config: KubeConfig, { metadata }: V1Pod, port: number, stream: Duplex): Promise<void> {
  const forwarding = new PortForward(config).portForward(SYSTEM, metadata?.name ?? '', [port], stream, null, stream);
  const socket = (await forwarding) as WebSocket;
  if (stream.destroyed) socket.terminate();
  stream.on('close', () => socket.terminate());
  socket.on('close', () => stream.end());
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiException<unknown> {
  return error instanceof ApiException && codes.includes(error.code);
}

/** A `catch` handler that ignores "not found". */
export function unlessMissing(error: unknown): undefined {
  if (!hasCode(error, 404)) throw error;
}

/** A `catch` handler that ignores "already exists", since an earlier try may have made the object. */
export function unlessPresent(error: unknown): undefined {
  if (!hasCode(error, 409)) throw error;
}

/** The API server's `Status` in an error reply. Empty if the reply came from something else, such as a proxy. */
export function statusOf({ body }: ApiException<unknown>): V1Status {
  try {
    return JSON.parse(String(body)) as V1Status;
  } catch {
    return {};
  }
}

export function describeError(error: unknown): string {
  if (error instanceof ApiException) return statusOf(error).message ?? STATUS_CODES[error.code] ?? `HTTP ${error.code}`;
  const { name, message } = error as Partial<Error>;
  return name === 'AbortError' ? 'no answer in time' : (message ?? String(error));
}
