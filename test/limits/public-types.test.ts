import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

// The snippet is compiled against dist/, as a user's editor would see it.
const path = fileURLToPath(new URL('../fixtures/public-types.ts', import.meta.url));
const options = { strict: true, skipLibCheck: true, noEmit: true, module: ts.ModuleKind.NodeNext, types: ['node'] };
const program = ts.createProgram([path], options);
const checker = program.getTypeChecker();
const snippet = program.getSourceFile(path);

const commentOf = (symbol) => ts.displayPartsToString(symbol.getDocumentationComment(checker));

function nodesOf(node) {
  return [node, ...node.getChildren().flatMap(nodesOf)];
}

test('plain text, a missing key and an unknown state, role or kind are compile errors', () => {
  const errors = ts.getPreEmitDiagnostics(program, snippet);
  expect(errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});

test('every export of the library and of millwright-aws/child has a comment', () => {
  const modules = snippet.statements.filter(ts.isImportDeclaration).map((one) => one.moduleSpecifier);
  const exported = modules.flatMap((name) => checker.getExportsOfModule(checker.getSymbolAtLocation(name)));
  const resolved = exported.map((one) => (one.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(one) : one));
  expect(resolved.length).toBeGreaterThan(50);
  expect(resolved.filter((one) => !commentOf(one)).map(({ name }) => name)).toEqual([]);
});

test("an editor shows the comments of functions, and of requests' and results' fields", () => {
  const accesses = nodesOf(snippet).filter(ts.isPropertyAccessExpression);
  const shown = accesses.map((access) => [access.getText(), commentOf(checker.getSymbolAtLocation(access))]);
  expect(Object.fromEntries(shown)).toMatchObject({
    'children.createMachine': expect.stringContaining('Returns once the instance is running'),
    'machine.state': expect.stringContaining("EC2's state"),
    'sealed.bootstrap?.ttl': expect.stringContaining('How long stored data outlives'),
  });
});
