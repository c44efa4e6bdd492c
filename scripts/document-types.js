// Copies each field's description from the built schemas into their declarations, as a comment that editors show.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import ts from 'typescript';

const FOLDER = new URL('../dist/contract/schemas/', import.meta.url);

for (const file of readdirSync(FOLDER).filter((name) => name.endsWith('.d.ts'))) {
  const path = new URL(file, FOLDER);
  const source = ts.createSourceFile(file, readFileSync(path, 'utf8'), ts.ScriptTarget.Latest, true);
  const constants = source.statements.filter(ts.isVariableStatement).flatMap((one) => one.declarationList.declarations);
  const schemas = await valuesOf(file.replace('.d.ts', '.js'), constants);
  for (const [index, { type }] of constants.entries()) if (type) document(type, schemas[index]);
  writeFileSync(path, ts.createPrinter().printFile(source));
}

/** The module does not export every schema that a type comes from, so a copy of it does. */
async function valuesOf(file, constants) {
  const copy = new URL(`copy-of-${file}`, FOLDER);
  const names = constants.map(({ name }) => name.text);
  writeFileSync(copy, `${readFileSync(new URL(file, FOLDER), 'utf8')}\nexport default [${names}];`);
  return (await import(copy).finally(() => rmSync(copy))).default;
}

function document(node, schema) {
  if (ts.isPropertySignature(node)) {
    // A plain object, such as `requestSchemas`, is its own shape.
    const shapes = layersOf(schema).map((layer) => (layer._zod ? layer.shape : layer));
    schema = shapes.map((shape) => shape?.[node.name.text]).find(Boolean);
    const text = schema?.description ?? schema?.def?.innerType?.description;
    if (text) ts.addSyntheticLeadingComment(node, ts.SyntaxKind.MultiLineCommentTrivia, `* ${text} `, true);
  }
  node.forEachChild((child) => document(child, schema));
}

/** A schema, and those inside it if it is optional, a list or a union. */
function layersOf(schema) {
  if (!schema) return [];
  const { innerType, element, options = [] } = schema.def ?? {};
  return [schema, ...[innerType, element, ...options].flatMap(layersOf)];
}
