import type { EventType, State } from 'js-yaml';

/** White space, comments, tags and anchors. */
const BEFORE_VALUE = /^(?:\s+|#.*|[!&]\S*)*/;

/** YAML allows a tab as white space. PyYAML allows one only in a comment, a quoted value or a block value. */
export class StrayTabFinder {
  private readonly pieces: string[] = [];
  private copiedTo = 0;
  private nodeStart: number | undefined;

  /** Copies the text as the parser passes over it, with those values blanked out. */
  see(event: EventType, { input, position }: State): void {
    if (event === 'close' && this.nodeStart !== undefined) {
      const node = input.slice(this.nodeStart, position);
      const valueStart = BEFORE_VALUE.exec(node)?.[0].length ?? 0;
      if (/^["'|>]/.test(node.slice(valueStart))) {
        this.pieces.push(
          input.slice(this.copiedTo, this.nodeStart + valueStart),
          node.slice(valueStart).replace(/[\t#]/g, '_'),
        );
        this.copiedTo = position;
      }
    }
    this.nodeStart = event === 'open' ? position : undefined;
  }

  firstLine(text: string): number | undefined {
    const lines = (this.pieces.join('') + text.slice(this.copiedTo)).split('\n');
    const index = lines.findIndex((line) =>
      line
        .split(/(?:^| )#/, 1)
        .join()
        .includes('\t'),
    );
    return index < 0 ? undefined : index + 1;
  }
}
