import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { literal, portableTags, tagFilter } from '../../activities/aws/tags.js';
import { policyStatements } from '../../activities/bucket/policy.js';
import { descriptiveTags, ENGINE_TAGS_ON_INSTANCE } from '../../contract/core/ec2.js';
import { chunkNames, objectKey, parseChunkName, parseObjectKey, secretPrefix } from '../../model/stored-names.js';
import { factTags, readFacts } from '../../model/tags.js';
import { splitFilters } from '../../testing/proxy/ec2/filters.js';
import { pathsOf, problemsWith } from '../fixtures/validation.js';

const name = fc.stringMatching(/^[a-z0-9]([a-z0-9.-]{0,40}[a-z0-9])?$/);
const incarnation = '0mjk3x9a1f00dfeedc0ffee12';
const factsOf = (owner) => ({
  ...owner,
  token: `${incarnation}-0`,
  role: 'control-plane',
  digest: 'v1:0',
  data: { store: 's3', bucket: 'data' },
  ttlMs: 1000,
  extras: ['address', 'host'],
});

describe('names of clusters and machines', () => {
  test.each(['Upper', '-a', 'a-', '.a', 'a_b', 'a/b', 'a*', 'a b', 'é', 'a\n', '../a'])('%j is refused', (bad) => {
    expect(pathsOf(problemsWith({ name: bad, cluster: { name: bad } }))).toEqual(['cluster.name', 'name']);
  });

  test('are read back from tags, object keys and secret names', () => {
    fc.assert(
      fc.property(name, name, (cluster, machine) => {
        const owner = { cluster, machine, incarnation };
        expect(problemsWith({ name: machine, cluster: { name: cluster } })).toEqual([]);
        expect(readFacts(factTags(factsOf(owner)))).toEqual(factsOf(owner));
        expect(parseObjectKey(objectKey('node', owner))).toEqual(owner);
        for (const store of ['secrets-manager', 'ssm-parameter-store']) {
          expect(parseChunkName(store, chunkNames(secretPrefix(store, owner), 2)[1])).toEqual({ ...owner, index: 1 });
        }
      }),
    );
  });

  test('fit what AWS allows at their longest, and are refused when longer', () => {
    const owner = { cluster: 'c'.repeat(83), machine: 'm'.repeat(253), incarnation };
    const engineTags = factTags(factsOf(owner));
    const tags = {
      ...descriptiveTags({ name: owner.cluster }, { name: owner.machine, role: 'node', spec: {} }),
      ...engineTags,
    };
    const longest = (texts) => Math.max(...texts.map(({ length }) => length));

    expect(problemsWith({ name: owner.machine, cluster: { name: owner.cluster } })).toEqual([]);
    expect(Object.keys(engineTags)).toHaveLength(ENGINE_TAGS_ON_INSTANCE);
    expect(longest(Object.keys(tags))).toBe(128);
    expect(longest(Object.values(tags))).toBeLessThanOrEqual(256);
    expect(longest(chunkNames(secretPrefix('secrets-manager', owner), 128))).toBeLessThanOrEqual(512);
    expect(problemsWith({ name: `${owner.machine}m`, cluster: { name: `${owner.cluster}c` } })).toEqual([
      'cluster.name: must be at most 83 characters',
      'name: must be at most 253 characters',
    ]);
  });
});

describe("a user's text", () => {
  test('matches only itself in an EC2 filter', () => {
    const text = fc.string({ unit: fc.constantFrom('a', '*', '?', '\\', '.'), maxLength: 3 });
    fc.assert(
      fc.property(text, text, (wanted, other) => {
        const { Name, Values } = tagFilter('key', wanted);
        const { passes } = splitFilters({ 'Filter.1.Name': Name, 'Filter.1.Value.1': Values[0] }, () => (v) => [v]);
        expect([passes(wanted), passes(other)]).toEqual([true, other === wanted]);
      }),
      { numRuns: 1000 },
    );
    expect(literal('a*b?c\\')).toBe('a\\*b\\?c\\\\');
  });

  test('is refused, or stays one principal and one bucket in a bucket policy', () => {
    const text = fc.string({ unit: fc.constantFrom(...'aaaabbbb00.-/*?"${}, '), minLength: 3, maxLength: 5 });
    const verdicts = new Set();
    fc.assert(
      fc.property(text, text, (bucketName, profile) => {
        const bucket = { name: bucketName, nodesIAMInstanceProfiles: [profile] };
        const isAccepted = problemsWith({ cluster: { s3Bucket: bucket } }).length === 0;
        verdicts.add(isAccepted);
        if (!isAccepted) return;
        // A policy reads these as wildcards and variables.
        expect(bucketName + profile).not.toMatch(/[*?$]/);
        expect(policyStatements({ bucket, account: '1', partition: 'aws', requireTls: false })).toMatchObject([
          { Principal: { AWS: [`arn:aws:iam::1:role/${profile}`] }, Resource: `arn:aws:s3:::${bucketName}/node/*` },
        ]);
      }),
      {
        numRuns: 500,
        examples: [
          ['a.b', 'path/nodes'],
          ['abc', '*'],
          ['a*c', 'nodes'],
          ['abc', '${aws:userid}'],
        ],
      },
    );
    expect(verdicts).toEqual(new Set([true, false]));
  });

  test('is left off the stores that would refuse it as a tag', () => {
    const portable = { team: 'Équipe 7', 'a/b': 'x@y:z=+-._', empty: '' };
    expect(portableTags({ ...portable, list: 'a,b', 'why?': 'no' })).toEqual(portable);
  });
});
