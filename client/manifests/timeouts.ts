import { parseDuration } from '../../contract/core/duration.js';
import { type Draft, ORIGIN } from './draft.js';
import type { Field } from './field.js';

/** Reads Cluster API's drain timeouts from the first of `holders` that has each. A holder is shaped like a Machine's spec. */
export function timeoutsIn(...holders: Field[]): Draft | undefined {
  const [nodeDrain, volumeDetach] = ['nodeDrainTimeout', 'nodeVolumeDetachTimeout'].map((key) => {
    const [given] = holders.flatMap((holder) => [
      ...[holder.at('deletion', `${key}Seconds`)].filter(({ isSet }) => isSet).map(asDuration),
      ...[holder.at(key)].filter(({ isSet }) => isSet),
    ]);
    // To Cluster API, 0 means no limit.
    return parseDuration(given?.text ?? '') === 0 ? undefined : given;
  });
  const origin = nodeDrain ?? volumeDetach;
  return origin && { [ORIGIN]: origin, nodeDrain, volumeDetach };
}

function asDuration(seconds: Field): Field {
  return typeof seconds.scalar === 'number' ? seconds.withText(`${seconds.scalar}s`) : seconds;
}
