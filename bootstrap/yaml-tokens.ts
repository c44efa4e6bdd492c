import { CST, Lexer } from 'yaml';
/** How many more tokens may be parsed. It bounds the time that one payload can take. */
export interface YamlBudget {
  yamlTokens: number;
}

export interface Token {
  type: string;
  source: string;
  offset: number;
  /** How many brackets are open after this token. */
  depth: number;
}

/** Deeper than any real file is indented. */
const MAX_INDENT = 100;

/**
 * cloud-init's PyYAML lets a quoted or bracketed value continue at any indentation, and strict YAML does not. Returns
 * the tokens of `text` with such values indented, or nothing if the budget runs out.
 */
export function relaxedTokens(text: string, budget: YamlBudget): Token[] | undefined {
  const tokens: Token[] = [];
  let valueStart = 0;
  for (const token of lexYaml(text, budget)) {
    const { type, source, offset } = token;
    if (!tokens.at(-1)?.depth) valueStart = offset;
    tokens.push(token);

    const end = offset + source.length;
    const mayBeCutShort = type === 'flow-error-end' || (type.includes('quoted') && text[end] === '\n' && !token.depth);
    const value = mayBeCutShort ? firstValue(text.slice(valueStart), budget) : '';
    if (valueStart + value.length > end) {
      const column = Math.min(valueStart - text.lastIndexOf('\n', valueStart), MAX_INDENT);
      const lines = value.split('\n');
      if ((budget.yamlTokens -= lines.length) < 0) return undefined;
      const indented = lines.join('\n'.padEnd(column + 1));
      return relaxedTokens(text.slice(0, valueStart) + indented + text.slice(valueStart + value.length), budget);
    }
  }
  return budget.yamlTokens < 0 ? undefined : tokens;
}

/** The value that `text` starts with. At the top of a document, the lexer accepts any indentation. */
function firstValue(text: string, budget: YamlBudget): string {
  for (const { source, offset, depth } of lexYaml(text, budget)) {
    if (source && depth === 0) return text.slice(0, offset + source.length);
  }
  return text;
}

/** The measured cost of parsing a token. The parser keeps each line of a scalar, and each double-quoted character. */
export function parsingCost(lexed: string): number {
  let lines = 0;
  for (let at = lexed.indexOf('\n'); at >= 0; at = lexed.indexOf('\n', at + 1)) lines += 1;
  return 1 + lines / 5 + lexed.length / (lexed.startsWith('"') ? 20 : 200);
}

export function* lexYaml(text: string, budget: YamlBudget): Generator<Token> {
  let [offset, depth] = [0, 0];
  // The lexer announces a scalar that has no quotes with a marker, which is no part of the text.
  let announced = false;
  let bareType = 'plain-scalar';
  for (const lexed of new Lexer().lex(text)) {
    if ((budget.yamlTokens -= parsingCost(lexed)) < 0) return;
    const type: string = announced ? bareType : (CST.tokenType(lexed) ?? 'unknown');
    if (announced) bareType = 'plain-scalar';
    if (type === 'block-scalar-header') bareType = 'block-scalar';
    announced = type === 'scalar';
    if (/^flow-...-start/.test(type)) depth += 1;
    if (/^flow-...-end/.test(type)) depth -= 1;

    const source = ['scalar', 'doc-mode', 'flow-error-end'].includes(type) ? '' : lexed;
    yield { type, source, offset, depth };
    offset += source.length;
  }
}
