import type { File } from './canonical.js';

// The two kinds of template in a spec: Go's in a file, which is filled in here, and jinja, which cloud-init renders.

const GO_ACTION =
  /(?:(?<!\s)\s*\{\{-\s|\{\{)\s*(?:\.controlPlane\.version|"([^"\\\n]*)"|`([^`]*)`)\s*(?:\s-\}\}\s*|\}\})/g;

/** Matches a raw block, or captures a tag. */
export const JINJA_MARKUP = /\{%[-+]?\s*raw\s*-?%\}.*?endraw\s*[-+]?%\}|(\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\})/gs;

export function contentOf({ content = '', contentFormat }: File, version: string): string {
  if (contentFormat !== 'Template') return content;
  return content.replace(GO_ACTION, (_, quoted?: string, raw?: string) => quoted ?? raw ?? version);
}

export function hasUnknownGoAction(content: string): boolean {
  return content.replace(GO_ACTION, '').includes('{{');
}

/** Finds the usual accidents: an opening with no end, as in the shell's `${#list}`, and a Go template's `{{ .Field }}`. */
export function breaksJinja(text: string): boolean {
  const rest = text.replace(JINJA_MARKUP, (_, tag?: string) => (/^\{\{-?\s*[.$]/.test(tag ?? '') ? '{{' : ' '));
  return /\{[{%#]/.test(rest);
}
