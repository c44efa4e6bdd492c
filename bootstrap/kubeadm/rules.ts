import { parse } from 'yaml';
import type { Problem } from '../../contract/core/failures.js';
import type { Role } from '../../contract/schemas/requests.js';
import { schemaProblems, under } from '../../contract/validation/parse.js';
import { withoutEmpties } from './canonical.js';
import { additionalConfigSchema, type WrittenSpec } from './schema.js';
import { breaksJinja, contentOf, hasUnknownGoAction } from './templates.js';

const ADDITIONAL_CONFIG = 'ignition.containerLinuxConfig.additionalConfig';
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const NOT_FOR_IGNITION = 'cannot be used with the format ignition';
const NOT_JINJA =
  'has "{{", "{%" or "{#" that cloud-init cannot render as jinja, so the machine would run nothing. ' +
  'Put the text between {% raw %} and {% endraw %}, or a file in base64';

/** A problem, if `isBroken` is set. */
type Rule = [isBroken: unknown, path: string, message: string];

/** What is wrong with a spec that has the right shape. */
export function ruleProblems(spec: WrittenSpec, role: Role): Problem[] {
  const isIgnition = spec.format === 'ignition';
  const rules = [...kubeadmRules(spec, role), ...hostRules(spec), ...(isIgnition ? ignitionRules : jinjaRules)(spec)];
  const broken = rules.filter(([isBroken]) => isBroken).map(([, path, message]) => ({ path, message }));
  return isIgnition ? [...broken, ...under(ADDITIONAL_CONFIG, additionalConfigProblems(spec))] : broken;
}

function kubeadmRules(spec: WrittenSpec, role: Role): Rule[] {
  const { clusterConfiguration: cluster, initConfiguration: init, joinConfiguration: join } = spec;
  const { bootstrapToken, file, timeout } = join?.discovery ?? {};
  const hasHealthTimeout = [init, join].some((part) => part?.timeouts?.controlPlaneComponentHealthCheckSeconds);
  return [
    [role === 'node' && join?.controlPlane, 'joinConfiguration.controlPlane', 'is only for masters'],
    [cluster?.etcd?.local && cluster.etcd.external, 'clusterConfiguration.etcd', 'cannot be both local and external'],
    [bootstrapToken && file, 'joinConfiguration.discovery', 'cannot have both bootstrapToken and file'],
    [spec.useExperimentalRetryJoin, 'useExperimentalRetryJoin', 'is not supported, as in v1beta2. Remove it'],
    [
      cluster?.apiServer?.timeoutForControlPlane && hasHealthTimeout,
      'clusterConfiguration.apiServer.timeoutForControlPlane',
      'cannot be used with timeouts.controlPlaneComponentHealthCheckSeconds',
    ],
    [
      timeout && join?.timeouts?.tlsBootstrapSeconds,
      'joinConfiguration.discovery.timeout',
      'cannot be used with timeouts.tlsBootstrapSeconds',
    ],
    ...forEach(init?.bootstrapTokens, 'initConfiguration.bootstrapTokens', ({ ttl, ttlSeconds }) => [
      [ttl && ttlSeconds !== undefined, '.ttl', 'cannot be used with ttlSeconds'],
    ]),
  ];
}

function hostRules({ files, users, diskSetup, format, ignition }: WrittenSpec): Rule[] {
  return [
    [ignition && format !== 'ignition', 'ignition', 'needs the format ignition'],
    ...noRepeated('path', files, 'files'),
    ...noRepeated('name', users, 'users'),
    ...noRepeated('device', diskSetup?.partitions, 'diskSetup.partitions'),
    ...forEach(files, 'files', ({ content = '', contentFormat, encoding }) => [
      [encoding?.endsWith('base64') && !isBase64(content), '.content', 'is not base64'],
      [contentFormat === 'Template' && encoding, '.encoding', 'cannot be used with the contentFormat Template'],
      [
        contentFormat === 'Template' && hasUnknownGoAction(content),
        '.content',
        'is a Template, whose actions can only be {{ .controlPlane.version }} or a quoted string',
      ],
    ]),
    ...forEach(diskSetup?.partitions, 'diskSetup.partitions', ({ layout, diskLayout = [] }) => [
      [layout && diskLayout.length > 0, '.layout', 'cannot be used with diskLayout'],
      [diskLayout.reduce((sum, { percentage }) => sum + percentage, 0) > 100, '.diskLayout', 'adds up to over 100%'],
    ]),
  ];
}

function jinjaRules(spec: WrittenSpec): Rule[] {
  return [
    ...forEach(spec.files, 'files', (file) => [[breaksJinja(contentOf(file, '')), '.content', NOT_JINJA]]),
    ...(['bootCommands', 'preKubeadmCommands', 'postKubeadmCommands'] as const).flatMap((field) =>
      forEach(spec[field], field, (command) => [[breaksJinja(command), '', NOT_JINJA]]),
    ),
  ];
}

function ignitionRules(spec: WrittenSpec): Rule[] {
  const { bootCommands, files, users, diskSetup, mounts } = spec;
  return [
    [bootCommands, 'bootCommands', NOT_FOR_IGNITION],
    ...forEach(files, 'files', ({ path, encoding }) => [
      [encoding?.startsWith('gzip'), '.encoding', 'can only be base64 with the format ignition'],
      [!path.startsWith('/'), '.path', 'must be an absolute path'],
    ]),
    ...forEach(users, 'users', ({ inactive }) => [[inactive, '.inactive', NOT_FOR_IGNITION]]),
    ...forEach(diskSetup?.partitions, 'diskSetup.partitions', ({ tableType, diskLayout }) => [
      [tableType === 'mbr', '.tableType', 'can only be gpt with the format ignition'],
      [diskLayout, '.diskLayout', NOT_FOR_IGNITION],
    ]),
    ...forEach(diskSetup?.filesystems, 'diskSetup.filesystems', ({ partition, replaceFS }) => [
      [partition, '.partition', NOT_FOR_IGNITION],
      [replaceFS, '.replaceFS', NOT_FOR_IGNITION],
    ]),
    ...forEach(mounts, 'mounts', ([label, folder]) => [
      [
        !deviceLabelled(label, spec) || !folder?.startsWith('/'),
        '',
        'must be a label from diskSetup.filesystems, an absolute path and any options, with the format ignition',
      ],
    ]),
  ];
}

export function deviceLabelled(wanted: string | undefined, { diskSetup }: WrittenSpec): string | undefined {
  return diskSetup?.filesystems?.find(({ label }) => label === wanted?.replace(/^LABEL=/, ''))?.device;
}

/** Container Linux Config is YAML 1.1, in which a mode of 0644 is octal. */
export function parseAdditionalConfig({ ignition }: WrittenSpec): unknown {
  const text = ignition?.containerLinuxConfig?.additionalConfig ?? '';
  return withoutEmpties(parse(text, { version: '1.1', logLevel: 'error' }) ?? {});
}

function additionalConfigProblems(spec: WrittenSpec): Problem[] {
  try {
    return schemaProblems(additionalConfigSchema, parseAdditionalConfig(spec)).map(({ path, message }) => ({
      path,
      message: message.replace(/^unknown field.*/, 'is not supported. Only systemd.units and storage.files are'),
    }));
  } catch {
    return [{ path: '', message: 'is not valid YAML' }];
  }
}

function forEach<Item>(items: Item[] | undefined, list: string, rulesOf: (item: Item) => Rule[]): Rule[] {
  return (items ?? []).flatMap((item, index) =>
    rulesOf(item).map(([isBroken, path, message]): Rule => [isBroken, `${list}[${index}]${path}`, message]),
  );
}

function noRepeated<Key extends string>(key: Key, items: Record<Key, string>[] | undefined, list: string): Rule[] {
  const seen = new Set<string>();
  return forEach(items, list, (item) => [[seen.size === seen.add(item[key]).size, `.${key}`, 'is given twice']]);
}

function isBase64(content: string): boolean {
  const digits = content.replace(/\s/g, '');
  return digits.length % 4 === 0 && BASE64.test(digits);
}
