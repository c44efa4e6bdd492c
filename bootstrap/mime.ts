/** A MIME message or part, cut so that `head + body` is the original text. */
export interface Entity {
  /** The header lines, and the blank line after them. */
  head: string;
  body: string;
}

/** As in Python's parser, the first line that is not a header starts the body, blank line or not. */
const HEAD = /^(?:(?:From |[!-9;-~]*:|[\t ]).*(?:\r?\n|$))*(?:\r?\n)?/;

export function parseEntity(text: string): Entity {
  const head = HEAD.exec(text)?.[0] ?? '';
  return { head, body: text.slice(head.length) };
}

function headerPattern(name: string): RegExp {
  return new RegExp(`^${name}:(.*(?:\\r?\\n[\\t ].*)*)(?:\\r?\\n)?`, 'im');
}

function header({ head }: Entity, name: string): string | undefined {
  return headerPattern(name).exec(head)?.[1]?.replace(/\r?\n/g, '').trim();
}

export function contentType(entity: Entity): string {
  return header(entity, 'Content-Type')?.split(';')[0]?.trim().toLowerCase() ?? 'text/plain';
}

function transferEncoding(entity: Entity): string {
  return header(entity, 'Content-Transfer-Encoding')?.toLowerCase() ?? '7bit';
}

export function decodeBody(entity: Entity): Buffer {
  switch (transferEncoding(entity)) {
    case 'base64':
      return Buffer.from(entity.body, 'base64');
    case 'quoted-printable':
      return decodeQuotedPrintable(entity.body);
    default:
      return Buffer.from(entity.body);
  }
}

function decodeQuotedPrintable(body: string): Buffer {
  const bytes = Buffer.from(body)
    .toString('latin1')
    .replace(/=(?:\r?\n|([0-9a-f]{2}))/gi, (_escape, hex?: string) =>
      hex ? String.fromCharCode(parseInt(hex, 16)) : '',
    );
  return Buffer.from(bytes, 'latin1');
}

function withHeader({ head, body }: Entity, name: string, value: string): Entity {
  const others = head.replace(headerPattern(name), '').trimEnd();
  return { head: `${others && `${others}\n`}${name}: ${value}\n\n`, body };
}

export function withContentType(entity: Entity, type: string): Entity {
  return withHeader(entity, 'Content-Type', type);
}

/** The entity's text with `body` in place of its own. The blank line keeps the new body from reading as headers. */
export function withPlainBody({ head }: Entity, body: string): string {
  return /(^|\n)\r?\n$/.test(head) ? head + body : `${head}\n${body}`;
}

/** The entity's text with `content` as its body, in base64. */
export function withBase64Body(entity: Entity, content: Buffer): string {
  const { head } = withHeader(entity, 'Content-Transfer-Encoding', 'base64');
  return head + content.toString('base64').replace(/.{1,76}/g, '$&\n');
}

/** Passes each part of a multipart entity through `rewrite`, and keeps every byte around the parts. */
export function mapParts(entity: Entity, rewrite: (part: string, index: number) => string): string {
  const [, quoted, bare] =
    /;\s*boundary\s*=\s*(?:"([^"]+)"|([^;\s]+))/i.exec(header(entity, 'Content-Type') ?? '') ?? [];
  const boundary = (quoted ?? bare)?.replace(/\W/g, '\\$&');
  if (boundary === undefined) return entity.head + entity.body;

  const delimiter = new RegExp(`(?:^|\\r?\\n|(?<=\\n))--${boundary}(--)?[\\t ]*(?:\\r?\\n|$)`, 'g');
  const delimiters = [...entity.body.matchAll(delimiter)];
  let result = entity.head + entity.body.slice(0, delimiters[0]?.index);
  for (const [index, { 0: line, 1: closing, index: start }] of delimiters.entries()) {
    if (closing) return result + entity.body.slice(start);
    const part = entity.body.slice(start + line.length, delimiters[index + 1]?.index);
    result += line + (part === '' ? part : rewrite(part, index));
  }
  return result;
}
