import {
  type Alias,
  type ErrorCode,
  isAlias,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type ParsedNode,
  type Tags,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { Field, type Scalar, type Tree } from './field.js';
import { type Budget, BUDGET, inMiB, MAX_DEPTH, MAX_ITEMS } from './limits.js';
import { fileError, type ManifestError, unexpandedVariable } from './problems.js';
import { screen, TOO_DEEP } from './screen.js';

const INDENTATION = 'check the indentation, and quote values that hold ": "';

/** These replace the parser's own messages, which can quote secrets in the file. */
const SYNTAX_HINTS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape; double it',
  BAD_INDENT: 'check the indentation, and that every bracket is closed',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BLOCK_AS_IMPLICIT_KEY: INDENTATION,
  MISSING_CHAR: 'a quote, bracket, comma, colon or space is missing',
  MULTILINE_IMPLICIT_KEY: INDENTATION,
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  UNEXPECTED_TOKEN: 'something is out of place; between two documents goes a line of ---',
};

/** Hints for the mistakes that come from pasting. */
const LINE_HINTS: [RegExp, string][] = [
  [/^```/, 'remove the Markdown fence'],
  [/^\s*\/[/*]/, 'comments start with #'],
  [/\u00a0/, 'the line has a non-breaking space where it needs an ordinary one'],
];

/** The words and numbers that kubectl, whose YAML is 1.1, reads differently from YAML 1.2. */
const KUBECTL_TAGS: Tags = [
  {
    tag: 'tag:yaml.org,2002:bool',
    default: true,
    test: /^([yYnN]|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$/,
    resolve: (text: string) => /^(y|on)/i.test(text),
  },
  {
    tag: 'tag:yaml.org,2002:int',
    default: true,
    test: /^[-+]?\d[\d_]*$/,
    resolve: (text: string) => parseInt(text.replaceAll('_', ''), /^[-+]?0[0-7_]+$/.test(text) ? 8 : 10),
  },
];

/**
 * The documents of a YAML or JSON file, less the empty ones. An add-on is read as `kubectl` would: with every list
 * kept, with YAML 1.1's scalars, and with the last value of a repeated key.
 */
export function parseDocuments(file: string, whole: string, budget: Budget, readAs?: 'kubectl'): Field[] {
  const text = screen(file, whole, budget, readAs !== undefined);
  const customTags = (tags: Tags): Tags => (readAs ? [...KUBECTL_TAGS, ...tags] : tags);
  const lines = new LineCounter();
  // The parser's check for repeated keys takes quadratic time, so `TreeBuilder` makes its own.
  const options = { lineCounter: lines, prettyErrors: false, uniqueKeys: false, resolveKnownTags: false, customTags };
  const builder = new TreeBuilder(file, lines, budget, readAs !== undefined);

  return withoutStacks(() => parseAllDocuments(text, options)).flatMap(({ errors: [error], contents }) => {
    if (error) throw syntaxError(file, text, error, lines.linePos(error.pos[0]).line);
    const document = new Field(file, builder.buildDocument(contents));
    return document.isSet ? [document] : [];
  });
}

/** The parser makes an `Error` for each mistake, and a stack for each of thousands would fill the heap. */
function withoutStacks<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function syntaxError(file: string, text: string, { code }: YAMLError, line: number): ManifestError {
  if (code === 'RESOURCE_EXHAUSTION') return fileError(file, TOO_DEEP, line);
  const source = text.split('\n', line).at(-1) ?? '';
  // Between brackets, the braces of a variable are a syntax error.
  const variable = unexpandedVariable(source);
  const hint = LINE_HINTS.find(([pattern]) => pattern.test(source))?.[1] ?? SYNTAX_HINTS[code];
  return fileError(file, variable ?? `is not valid YAML or JSON${hint ? `: ${hint}` : ''}`, line);
}

interface Size {
  values: number;
  characters: number;
}

class TreeBuilder {
  private readonly anchors = new Map<string, Size & { tree: Tree }>();
  /** The size of all that has been built so far, with aliases expanded. */
  private readonly built: Size = { values: 0, characters: 0 };

  constructor(
    private readonly file: string,
    private readonly lines: LineCounter,
    private readonly budget: Budget,
    private readonly mayRepeatKeys: boolean,
  ) {}

  buildDocument(contents: ParsedNode | null): Tree {
    this.anchors.clear();
    return this.build(contents, 0);
  }

  private build(node: ParsedNode | null, depth: number): Tree {
    if (node === null) return { line: 1, value: null, text: '' };
    const { line } = this.lines.linePos(node.range[0]);
    if (depth > MAX_DEPTH) throw fileError(this.file, TOO_DEEP, line);
    if (isAlias(node)) return this.expand(node, line);
    if (!isScalar(node) && node.items.length > MAX_ITEMS)
      throw fileError(this.file, `has more than ${MAX_ITEMS} items in one list or object`, line);

    const before = { ...this.built };
    let tree: Tree;
    if (isScalar(node)) tree = { line, value: node.value as Scalar, text: node.source };
    else if (isSeq(node)) tree = { line, value: node.items.map((item) => this.build(item, depth + 1)) };
    else tree = { line, value: this.buildMembers(node, depth) };
    grow(this.built, { values: 1, characters: tree.text?.length ?? 0 });

    if (node.anchor) {
      const values = this.built.values - before.values;
      const characters = this.built.characters - before.characters;
      this.anchors.set(node.anchor, { tree, values, characters });
    }
    return tree;
  }

  private buildMembers({ items }: YAMLMap.Parsed, depth: number): Map<string, Tree> {
    const members = new Map<string, Tree>();
    const merged: Tree[] = [];
    for (const pair of items) {
      const { text: key, line } = this.build(pair.key, depth + 1);
      const member = { ...this.build(pair.value, depth + 1), line };
      if (key === undefined) throw fileError(this.file, 'has a list or an object as a key. Is it a template?', line);
      if (members.has(key) && !this.mayRepeatKeys)
        throw fileError(this.file, `repeats the key on line ${members.get(key)?.line ?? 1}`, line);
      if (key === '<<') merged.push(...(Array.isArray(member.value) ? member.value : [member]));
      else members.set(key, member);
    }
    for (const { value, line } of merged) {
      if (!(value instanceof Map)) throw fileError(this.file, 'merges something that is not an object', line);
      for (const [key, member] of value) if (!members.has(key)) members.set(key, member);
    }
    return members;
  }

  private expand({ source }: Alias, line: number): Tree {
    const anchor = this.anchors.get(source);
    if (!anchor)
      throw fileError(this.file, 'has an alias with no anchor before it. Quote values that start with *', line);
    grow(this.built, anchor);
    grow(this.budget, { values: -anchor.values, characters: -anchor.characters });
    if (this.budget.values < 0 || this.budget.characters < 0) {
      const limit = `${BUDGET.values} values or ${inMiB(BUDGET.characters)}`;
      throw fileError(this.file, `has aliases that expand past ${limit}, over all the files`, line);
    }
    return { ...anchor.tree, line };
  }
}

function grow(size: Size, by: Size): void {
  size.values += by.values;
  size.characters += by.characters;
}
