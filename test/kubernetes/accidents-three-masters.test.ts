import { ALL_CASES, testAccidents } from './accidents.js';
import { useCluster } from './cluster.js';

testAccidents(useCluster({ masters: 3, nodes: 1 }), ALL_CASES);
