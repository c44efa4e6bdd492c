import PostalMime, { type ErrorCode, type HeaderLine, type PostalMimeError } from 'postal-mime';
import { refusal, type Subject } from './text.js';

/** A message, or one part of it. It is a multipart if it has a `boundary`. */
export interface Part {
  headers: HeaderLine[];
  type: string;
  /** Whether the part is written in base64 or quoted-printable. `content` is always decoded. */
  encoded: boolean;
  content: Buffer;
  boundary?: string;
  parts: Part[];
}

/** postal-mime's private tree, which is why its version is pinned. Its public result drops each part's headers. */
interface MimeNode {
  rawHeaderLines: HeaderLine[];
  contentType: { multipart: string | false; parsed: { value: string; params: { boundary?: string } } };
  contentTransferEncoding: { encoding: string };
  content: ArrayBuffer | null;
  childNodes: MimeNode[];
}

const MAX_PARTS = 1000;
/** The longest line that MIME allows. */
const MAX_BOUNDARY = 998;
const OPTIONS = { maxPartCount: MAX_PARTS + 1, maxNestingDepth: 10, forceRfc822Attachments: true };

const PAST_A_LIMIT: Partial<Record<ErrorCode, string>> = {
  EMAXPARTCOUNT: `has over ${MAX_PARTS} MIME parts. Merge some of them`,
  EMAXNESTINGDEPTH: 'is nested too deep. Flatten the message',
  EMAXHEADERSIZE: 'has too many MIME headers. Put a blank line between the headers and the content',
};

export async function parseMime(text: string, subject: Subject): Promise<Part> {
  const parser = new PostalMime(OPTIONS);
  await parser.parse(text).catch((error: unknown) => {
    const problem = PAST_A_LIMIT[(error as PostalMimeError).code];
    throw problem ? refusal(subject, problem) : error;
  });

  function toPart({ rawHeaderLines, contentType, contentTransferEncoding, content, childNodes }: MimeNode): Part {
    const boundary = contentType.multipart ? (contentType.parsed.params.boundary ?? '') : undefined;
    if (boundary && boundary.length > MAX_BOUNDARY) {
      throw refusal(subject, `has a MIME boundary of over ${MAX_BOUNDARY} characters. Use a shorter one`);
    }
    return {
      headers: rawHeaderLines,
      type: contentType.parsed.value,
      encoded: ['base64', 'quoted-printable'].includes(contentTransferEncoding.encoding),
      content: Buffer.from(content ?? new ArrayBuffer(0)),
      boundary,
      parts: childNodes.map(toPart),
    };
  }
  return toPart((parser as unknown as { root: MimeNode }).root);
}

export function withHeader(headers: HeaderLine[], name: string, value: string): HeaderLine[] {
  const key = name.toLowerCase();
  return [...headers.filter((header) => header.key !== key), { key, line: `${name}: ${value}` }];
}

export function writeMime({ headers, encoded, content, boundary, parts }: Part): string {
  const head = (lines: HeaderLine[]): string => `${lines.map(({ line }) => `${line}\n`).join('')}\n`;
  if (boundary !== undefined) {
    return `${head(headers)}${parts.map((part) => `--${boundary}\n${writeMime(part)}\n`).join('')}--${boundary}--\n`;
  }
  if (!encoded) return head(headers) + content.toString();
  const body = content.toString('base64').replace(/.{1,76}/g, '$&\n');
  return head(withHeader(headers, 'Content-Transfer-Encoding', 'base64')) + body;
}
