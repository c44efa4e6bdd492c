import { DEFAULT_SCHEMA, load, Type, type YAMLException } from 'js-yaml';
import { StrayTabFinder } from './stray-tabs.js';
import { refuse, type Subject } from './text.js';

/** cloud-init adds this one tag to PyYAML's safe loader. */
const schema = DEFAULT_SCHEMA.extend(new Type('tag:yaml.org,2002:python/unicode', { kind: 'scalar' }));

/** cloud-init logs a warning for a cloud-config that it cannot load, and boots without it. */
export function checkCloudConfig(text: string, subject: Subject): void {
  const config = parseYaml(text, subject);
  if (config === undefined || config === null) {
    subject.warn(`${subject.name} is a cloud-config with no settings`);
  } else if (Object.getPrototypeOf(config) !== Object.prototype) {
    throw refuse(subject, 'is a cloud-config whose top level is not a YAML mapping. Write it as "key: value" lines');
  }
}

export function checkCloudConfigArchive(text: string, subject: Subject): void {
  if (!Array.isArray(parseYaml(text, subject))) {
    throw refuse(subject, 'is a cloud-config archive whose top level is not a YAML list. Write one item for each part');
  }
}

/** js-yaml descends from PyYAML, which cloud-init uses, and is as lenient about indentation. */
function parseYaml(text: string, subject: Subject): unknown {
  const tabs = text.includes('\t') ? new StrayTabFinder() : undefined;
  let value: unknown;
  try {
    // `json` lets a repeated key win, as PyYAML does.
    value = load(text, { schema, json: true, listener: (event, state) => tabs?.see(event, state) });
  } catch (error) {
    // The parser's message quotes the data, and its reason can name a tag or an alias.
    const { mark } = error as Partial<YAMLException>;
    const where = mark ? ` (line ${mark.line + 1}, column ${mark.column + 1})` : '';
    throw refuse(subject, `is not valid YAML${where}. Check it with \`cloud-init schema --config-file\``);
  }

  const line = tabs?.firstLine(text);
  if (line !== undefined) {
    throw refuse(
      subject,
      `has a tab on line ${line} that cloud-init's YAML parser rejects. Use spaces, or quote the value`,
    );
  }
  return value;
}
