import { escapeMarkdown } from '../../contract/workflows.js';

const MAX_SUMMARY_LENGTH = 160;

/** One line for the web UI. Temporal refuses a summary of more than 400 bytes. */
export function summary(text: string): string {
  return escapeMarkdown(text.length > MAX_SUMMARY_LENGTH ? `${text.slice(0, MAX_SUMMARY_LENGTH)}…` : text);
}
