import { isMap, isScalar, isSeq, type ParsedNode, parseDocument, type Tags } from 'yaml';
import { refusal, type Subject } from './text.js';
import { relaxedTokens, type Token } from './yaml-tokens.js';

/** Matches PyYAML's safe loader, which allows repeated keys, and the one tag that cloud-init adds to it. */
const OPTIONS = {
  version: '1.1' as const,
  uniqueKeys: false,
  prettyErrors: false,
  customTags: (tags: Tags): Tags => [
    { tag: 'tag:yaml.org,2002:python/unicode', resolve: (text: string) => text },
    { tag: 'tag:yaml.org,2002:binary', resolve: checkBase64 },
    ...tags,
  ],
};

/** The only tokens in which PyYAML accepts a tab. Strict YAML also allows tabs as white space. */
const MAY_HOLD_TABS = /comment|quoted|^block-scalar$/;
const CONTROL_CHARACTER = /[^\t\n\r -~\x85\xa0-\ufffd]/;

const SCHEMA_COMMAND = '`cloud-init schema --config-file`';

/** Refuses a cloud-config that cloud-init cannot load, since the machine would boot without it. */
export function validateCloudConfig(text: string, subject: Subject, isJoined: boolean): void {
  const config = parseYaml(text, subject);
  if (config === null || (isScalar(config) && config.value === null)) {
    subject.warn(`${subject.name} is a cloud-config with no settings`);
  } else if (config && !isMap(config)) {
    throw refusal(subject, 'is a cloud-config whose top level is not a YAML mapping. Write it as "key: value" lines');
  } else if (config && isJoined) {
    const keys = config.items.map(({ key }) => String(isScalar(key) && key.value));
    const repeated = config.items[keys.findIndex((key, index) => keys.indexOf(key) < index)];
    if (!repeated) return;
    const line = lineAt(text, repeated.key.range[0]);
    const problem = `was joined from files that both have the key on line ${line}, and only the last would count`;
    throw refusal(subject, `${problem}. Merge the two by hand`);
  }
}

export function validateCloudConfigArchive(text: string, subject: Subject): void {
  const archive = parseYaml(text, subject);
  if (archive !== undefined && !isSeq(archive)) {
    throw refusal(
      subject,
      'is a cloud-config archive whose top level is not a YAML list. Write one item for each part',
    );
  }
}

/** Returns `undefined` for YAML that would take too long to check. Aliases are never expanded. */
function parseYaml(original: string, subject: Subject): ParsedNode | null | undefined {
  const control = original.search(CONTROL_CHARACTER);
  if (control >= 0) {
    const problem = `has a control character on line ${lineAt(original, control)}, which YAML does not allow`;
    throw refusal(subject, `${problem}. Put that value in base64`);
  }

  const tokens = relaxedTokens(original, subject.budget);
  if (!tokens) {
    subject.warn(`${subject.name} holds too much YAML to be checked here. Check it with ${SCHEMA_COMMAND}`);
    return undefined;
  }
  // PyYAML needs no space between a closing quote or bracket and a comment.
  const touches = (index: number): boolean => /quoted|flow|comma/.test(tokens[index - 1]?.type ?? '');
  const text = tokens
    .map(({ type, source }, index) => (type === 'comment' && touches(index) ? ' '.repeat(source.length) : source))
    .join('');

  // The parser's messages quote the data, so only a position is taken from them.
  const { errors, warnings, contents } = parseDocument(text, OPTIONS);
  const fault = errors[0] ?? warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
  const offset = fault?.pos[0] ?? firstUnknownAlias(tokens)?.offset;
  if (offset !== undefined) {
    const where = `line ${lineAt(text, offset)}, column ${offset - text.slice(0, offset).lastIndexOf('\n')}`;
    throw refusal(subject, `is not valid YAML (${where}). Check it with ${SCHEMA_COMMAND}`);
  }

  const stray = tokens.find(({ type, source }) => !MAY_HOLD_TABS.test(type) && source.includes('\t'));
  if (stray) {
    const line = lineAt(text, stray.offset + stray.source.indexOf('\t'));
    const problem = `has a tab on line ${line} that cloud-init's YAML parser rejects`;
    throw refusal(subject, `${problem}. Use spaces, or quote the value`);
  }
  return contents;
}

/** Node's decoder takes base64 that was cut short, and Python's does not. */
function checkBase64(text: string, onError: (message: string) => void): string {
  const digits = text.replace(/[^A-Za-z0-9+/=]/g, '');
  if (digits.length % 4 !== 0 && !digits.endsWith('==')) onError('incomplete base64');
  return text;
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}

function firstUnknownAlias(tokens: Token[]): Token | undefined {
  const anchors = new Set<string>();
  return tokens.find(({ type, source }) => {
    if (type === 'anchor') anchors.add(source.slice(1));
    return type === 'alias' && !anchors.has(source.slice(1));
  });
}
