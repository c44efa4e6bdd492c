// Writes the JSON Schemas in two forms, with the same names for the same types:
// - schemas/*.json are for validators. Each stands alone, and accepts the blanks that the engine accepts.
// - schemas/types/*.json are for code generators. Each is one type, and refers to the files of the others.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { addonsSchema, clusterKeysSchema } from '../dist/contract/schemas/kubernetes.js';
import { requestSchemas } from '../dist/contract/schemas/requests.js';
import * as results from '../dist/contract/schemas/results.js';

/** One place where each named type occurs: a file or an earlier type, and a field. Whatever has its shape gets its name. */
const PLACES = {
  Cluster: 'createMachine.request cluster',
  Subnet: 'Cluster subnets',
  TargetGroup: 'Cluster controlPlaneTargetGroups',
  S3Bucket: 'Cluster s3Bucket',
  KubernetesSettings: 'Cluster kubernetes',
  SnapshotSettings: 'Cluster snapshots',
  Tags: 'Cluster additionalTags',
  KeyPair: 'clusterKeys ca',

  Desired: 'applyCluster.request',
  MachineEntry: 'Desired machines',
  Role: 'MachineEntry role',
  Bootstrap: 'MachineEntry bootstrap',
  Fallback: 'MachineEntry fallbacks',
  Heal: 'MachineEntry heal',
  LaunchTimeouts: 'MachineEntry timeouts',
  DeleteTimeouts: 'deleteMachine.request timeouts',
  Pool: 'Desired pools',
  Pace: 'Pool rollout',
  Rollout: 'Desired rollout',
  Hooks: 'Rollout hooks',

  MachineSpec: 'MachineEntry spec',
  MarketType: 'MachineSpec marketType',
  Toggle: 'MachineSpec assignPrimaryIPv6',
  Volume: 'MachineSpec rootVolume',
  SubnetReference: 'MachineSpec subnet',
  SecurityGroupReference: 'MachineSpec additionalSecurityGroups',
  Filter: 'SubnetReference filters',

  Machine: 'createMachine.result',
  Address: 'Machine addresses',
  Disruption: 'Machine disruptions',
  MachineList: 'createMachines.result',
  CleanupReport: 'deleteMachine.result',
  CleanupEntry: 'CleanupReport resources',
  AuditReport: 'auditCluster.result',
  Finding: 'AuditReport findings',
  Plan: 'planCluster.result',
  Change: 'Plan changes',
  FieldChange: 'Change fields',
  PoolResult: 'scalePool.result',
  PoolSummary: 'PoolResult pools',
  Loss: 'PoolSummary losses',
  PauseResult: 'pauseCluster.result',
  Snapshot: 'snapshotCluster.result snapshot',
  NodeCondition: 'reportNodes.result conditions',
  Check: 'checkAccount.result checks',

  MachineProgress: 'progress machines',
  HookMachine: 'hookInput machines',
  HookLaunch: 'hookInput launch',
  MachineOutcome: 'failureDetails machines',
  Problem: 'failureDetails problems',
};

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

// As input, a result's schema allows the fields that later releases add.
const files = mapValues(
  {
    ...Object.fromEntries(Object.entries(requestSchemas).map(([name, schema]) => [`${name}.request`, schema])),
    ...Object.fromEntries(Object.entries(results.resultSchemas).map(([name, schema]) => [`${name}.result`, schema])),
    progress: results.progressSchema,
    hookInput: results.hookInputSchema,
    hookResult: results.hookResultSchema,
    failureDetails: results.failureDetailsSchema,
    addons: addonsSchema,
    clusterKeys: clusterKeysSchema,
  },
  (schema) => z.toJSONSchema(schema, { io: 'input' }),
);
const { $schema } = files.progress;

/** A description belongs to the field, and not to its type. */
const shapeOf = ({ $schema, description, ...shape }) => shape;
const fingerprint = (node) => JSON.stringify(shapeOf(node));

const types = {};
for (const [name, place] of Object.entries(PLACES)) {
  const [owner, field] = place.split(' ');
  const node = field ? (types[owner] ?? files[owner]).properties[field] : files[owner];
  if (!node) throw new Error(`The type ${name} is no longer at "${place}". Give its new place in PLACES.`);
  types[name] = shapeOf(node.items ?? node.anyOf?.find(({ type }) => type === 'object') ?? node);
}
const names = new Map(Object.entries(types).map(([name, type]) => [fingerprint(type), name]));

/** A copy of the schema in which each named type is a reference, and each other node has been through `adjust`. */
function withReferences(schema, referTo, adjust) {
  const replacer = (key, node) => {
    const name = key && node?.type && names.get(fingerprint(node));
    return name ? { description: node.description, $ref: referTo(name) } : adjust(node);
  };
  return JSON.parse(JSON.stringify(schema, replacer));
}

/** The engine takes `null` for an optional field as absent, and `""` too, which Go writes for an unset string. */
function allowingBlanks(node) {
  if (node?.type !== 'object' || !node.properties) return node;
  const properties = mapValues(node.properties, (property, field) => {
    if (node.required?.includes(field)) return property;
    const blanks = [{ type: 'null' }, ...(property.type === 'string' ? [{ const: '' }] : [])];
    return { description: property.description, anyOf: [shapeOf(property), ...blanks] };
  });
  return { ...node, properties };
}

function forValidators(schema, adjust) {
  const $defs = {};
  function define(name) {
    $defs[name] ??= withReferences(types[name], define, adjust);
    return `#/$defs/${name}`;
  }
  return { ...withReferences(schema, define, adjust), $defs };
}

/** Generators merge the branches of an `anyOf`. Ours exclude each other, so `oneOf` means the same. */
function withPlainUnion(node) {
  if (!node?.anyOf) return node;
  const { anyOf, ...rest } = node;
  return anyOf.every(({ type }) => type === 'string') ? { ...rest, type: 'string' } : { ...rest, oneOf: anyOf };
}

const forGenerators = (schema) => withReferences(schema, (name) => `${name}.json`, withPlainUnion);

const write = (path, title, schema) =>
  writeFileSync(`schemas/${path}.json`, `${JSON.stringify({ $schema, title, ...schema }, null, 2)}\n`);

rmSync('schemas', { recursive: true, force: true });
mkdirSync('schemas/types', { recursive: true });

for (const [file, schema] of Object.entries(files)) {
  const title = names.get(fingerprint(schema)) ?? file.replace(/(?:^|\.)(.)/g, (_, first) => first.toUpperCase());
  const isFromCallers = file.endsWith('.request') || file === 'hookResult';
  write(file, title, forValidators(schema, isFromCallers ? allowingBlanks : (node) => node));
  types[title] ??= shapeOf(schema);
}

// Temporal would record it before the workflow refused it, so generated code is not to have the field.
const { text, ...safeFields } = types.Bootstrap.properties;
types.Bootstrap = { ...types.Bootstrap, properties: safeFields };
for (const [name, type] of Object.entries(types)) write(`types/${name}`, name, forGenerators(type));
