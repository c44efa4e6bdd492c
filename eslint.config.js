import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** Imports run one way: each folder may import only those named for it. */
const LAYERS = {
  contract: [],
  sealing: ['contract'],
  bootstrap: ['contract', 'sealing'],
  model: ['contract'],
  planning: ['contract', 'model', 'compat'],
  iam: ['contract', 'model'],
  client: ['contract', 'sealing', 'bootstrap'],
  kubernetes: ['contract', 'sealing', 'bootstrap', 'client'],
  activities: ['contract', 'sealing', 'bootstrap', 'model', 'planning', 'compat', 'client', 'kubernetes'],
  workflows: ['contract', 'model', 'activities'],
  compat: ['contract', 'sealing', 'model', 'planning', 'activities'],
  worker: ['contract', 'sealing', 'model', 'client', 'activities'],
  testing: ['contract', 'sealing', 'client', 'worker'],
  cli: ['contract', 'sealing', 'bootstrap', 'model', 'iam', 'client', 'kubernetes', 'worker', 'testing'],
};

/** Inside activities/, a folder may import only those before it. */
const ACTIVITY_LAYERS =
  'aws runtime records keys stores bucket images bootstrap ec2 cleanup requests surveys admission kubernetes snapshots health plans restores updates guard audits deletes pools watch diagnosis';

const message = 'See docs/architecture.md.';
const folders = (names) => ({ regex: `^(\\.\\./)+(${names.join('|')})/`, message });

/** Temporal replays this code from recorded histories, so it may take only types from any other. */
const REPLAYED = ['contract/core/**', 'model/**', 'workflows/**'];

const typesOnly = {
  regex: '^zod$|^node:|/(activities|planning)/|/contract/(?!core/)',
  allowTypeImports: true,
  message: 'Replayed code may import only types from here. See docs/architecture.md.',
};

const ALSO_REFUSED = {
  client: [{ group: ['@aws-sdk/*', '@temporalio/worker'], message }],
};

function restrict(files, patterns) {
  return {
    files: [files.endsWith('**') ? `${files}/*.ts` : `${files}.ts`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
}

const layerOf = (files) => files.split('/')[0];
const outside = (layer) => Object.keys(LAYERS).filter((other) => other !== layer && !LAYERS[layer].includes(other));

const layering = [
  ...Object.keys(LAYERS).map((layer) =>
    restrict(`${layer}/**`, [folders(outside(layer)), ...(ALSO_REFUSED[layer] ?? [])]),
  ),
  ...REPLAYED.map((files) => restrict(files, [folders(outside(layerOf(files))), typesOnly])),
  restrict('contract/core/**', [{ ...typesOnly, regex: '^[^.]|^\\.\\./' }]),
  ...ACTIVITY_LAYERS.split(' ').map((folder, index, all) =>
    restrict(`activities/${folder}/**`, [
      folders(outside('activities')),
      {
        regex: `^\\.\\./(${[...all.slice(index + 1), 'index', ...(index === 0 ? ['engine'] : [])].join('|')})[/.]`,
        message,
      },
    ]),
  ),
];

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
    files: Object.keys(LAYERS).map((layer) => `${layer}/**/*.ts`),
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  {
    // The Kubernetes client declares its plain data as classes.
    files: ['kubernetes/**/*.ts'],
    rules: { '@typescript-eslint/no-unsafe-class-instance-assignment': 'off' },
  },
  layering,
);
