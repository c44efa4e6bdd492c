import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const layers = ['cli', 'worker', 'workflows', 'activities', 'client', 'sealing', 'contract'];

/** Imports run one way: a layer may import only the layers named for it. */
function mayImport(layer, allowed, extraPatterns = []) {
  const forbidden = layers.filter((other) => other !== layer && !allowed.includes(other));
  const patterns = [{ regex: `^(\\.\\./)+(${forbidden.join('|')})/`, message: 'See docs/architecture.md.' }];
  return {
    files: [`${layer}/**/*.ts`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns: [...patterns, ...extraPatterns] }] },
  };
}

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
    },
  },
  {
    files: layers.map((layer) => `${layer}/**/*.ts`),
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  mayImport('contract', []),
  mayImport('sealing', ['contract']),
  mayImport('client', ['contract', 'sealing'], [{ group: ['@aws-sdk/*', '@temporalio/worker'] }]),
  mayImport('activities', ['contract', 'sealing']),
  mayImport(
    'workflows',
    ['contract', 'activities'],
    [{ regex: '/activities/|^zod$|/contract/schemas/', allowTypeImports: true, message: 'Import types only.' }],
  ),
  mayImport('worker', ['contract', 'sealing', 'activities', 'workflows']),
);
