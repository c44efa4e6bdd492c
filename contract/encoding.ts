export interface Decoded {
  encoding: 'utf-8' | 'utf-16le' | 'utf-16be';
  /** With its byte-order mark, if it had one. Absent when the bytes are not text in that encoding. */
  text?: string;
}

/** Reads UTF-8, or the UTF-16 that Windows PowerShell writes. Manifests and bootstrap data both come through here. */
export function decodeText(bytes: Uint8Array): Decoded {
  const encoding = encodingOf(bytes);
  try {
    return { encoding, text: new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes) };
  } catch {
    return { encoding };
  }
}

/** Every format that we read starts with an ASCII character, so a zero byte gives away UTF-16 that has no mark. */
function encodingOf([first, second]: Uint8Array): Decoded['encoding'] {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return 'utf-16be';
  return 'utf-8';
}

/** Someone else's words for a message: cut short, on one line, and with no escape codes for a terminal. */
export function plainLine(text: string, longest: number): string {
  return text
    .slice(0, longest)
    .replace(/\p{Cc}\[[\d;]*[a-z]/giu, '')
    .replace(/\p{Cc}+/gu, ' ');
}
