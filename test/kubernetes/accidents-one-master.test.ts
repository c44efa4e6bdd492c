import { ALL_CASES, testAccidents } from './accidents.js';
import { useCluster } from './cluster.js';

// With its successor in etcd, one master has no quorum to spare: a cancel can cost it, and no loss can be survived.
const cases = ALL_CASES.filter(
  ([accident, step]) =>
    accident === 'the request is canceled' || (step === 'the successor boots' && accident !== 'another master is lost'),
);

testAccidents(useCluster({ masters: 1, nodes: 1 }), cases);
