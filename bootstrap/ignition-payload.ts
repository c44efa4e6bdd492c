import { RequestError } from '../contract/core/failures.js';

const SUPPORTED_VERSION = /^(2\.[0-3]|3\.[0-6])\.0$/;
const SUPPORTED_VERSIONS = '2.0.0 to 2.3.0 or 3.0.0 to 3.6.0';

/** A version is quoted in a message only if it has this shape, since other text may be secret. */
const VERSION_SHAPE = /^\d{1,2}(\.\d{1,2}){1,2}(-experimental)?$/;

const BUTANE = 'the data looks like Butane, which Ignition cannot read. Run `butane` on it and send the JSON it prints';

/** Checks that `text` is an Ignition config, and returns its spec version. */
export function readIgnitionVersion(text: string): string {
  const config = parseJson(text) as { ignition?: { version?: unknown } | null; variant?: unknown } | null;
  const version = config?.ignition?.version;
  if (version === undefined) {
    const noVersion = `the data is JSON but has no ignition.version. Set it to ${SUPPORTED_VERSIONS}`;
    throw RequestError.at('bootstrap', config?.variant === undefined ? noVersion : BUTANE);
  }
  if (typeof version !== 'string' || !SUPPORTED_VERSION.test(version)) {
    const shown = typeof version === 'string' && VERSION_SHAPE.test(version) ? ` ${version}` : '';
    throw RequestError.at(
      'bootstrap',
      `the config's ignition.version${shown} is not supported. Use ${SUPPORTED_VERSIONS}, written in full as a string`,
    );
  }
  return version;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw RequestError.at('bootstrap', explainNotJson(text, error as SyntaxError));
  }
}

/** The parser's own message quotes the data, so only a position is taken from it. */
function explainNotJson(text: string, error: SyntaxError): string {
  if (/^variant *:/m.test(text)) return BUTANE;
  if (/^\s*(#cloud-config|#!|## template:|content-type:|mime-version:)/i.test(text)) {
    return 'the data is not JSON, and looks like cloud-init data. Set bootstrap.format to "cloud-init"';
  }
  const position = / JSON at position (\d+)( \(line \d+ column \d+\))?$/.exec(error.message)?.[1];
  const where = position === undefined ? '' : ` (line ${text.slice(0, Number(position)).split('\n').length})`;
  return `the data is not valid JSON${where}, which Ignition needs. Check it with \`ignition-validate\``;
}
