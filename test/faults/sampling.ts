import { randomInt } from 'node:crypto';

/** `FAULTS_SAMPLE=40` runs that many cases of the matrix, and fewer interleavings. */
export const sampleSize = Number(process.env.FAULTS_SAMPLE) || undefined;

/** `FAULTS_SEED` repeats a sample or an interleaving. */
export const seed = Number(process.env.FAULTS_SEED) || randomInt(1, 2 ** 31);
