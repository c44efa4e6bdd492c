/** Makes another program's text safe for a message: cut short, on one line, and with no escape codes. */
export function plainLine(text: string, longest: number): string {
  return text
    .slice(0, longest)
    .replace(/\p{Cc}\[[\d;]*[a-z]/giu, '')
    .replace(/\p{Cc}+/gu, ' ');
}
