import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const LOOPBACK = '127.0.0.1';

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const candidates = ['chromium', 'chromium-browser'].flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));
  if (!found) throw new Error('Install chromium so that it is on PATH, or set CHROMIUM to its path.');
  return found;
}

/** Temporal's web UI in a headless browser that can reach nothing but loopback. */
export async function openWebUi(uiUrl: string, columns: string[]) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: ['--disable-quic', '--no-proxy-server', `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${LOOPBACK}`],
  });
  const context = await browser.newContext({ viewport: { width: 1400, height: 760 } });
  context.setDefaultTimeout(60_000);
  await context.route(
    ({ hostname }) => hostname !== LOOPBACK,
    (route) => route.abort(),
  );
  // Where the UI keeps what "Configure Columns" was told.
  await context.addInitScript(
    (value) => localStorage.setItem('namespace-workflow-table-columns', value),
    JSON.stringify({ default: columns.map((label) => ({ label })) }),
  );
  const page = await context.newPage();
  const workflows = `${uiUrl}/namespaces/default/workflows`;
  const open = ({ workflowId, runId }, tab: string) =>
    page.goto(`${workflows}/${encodeURIComponent(workflowId)}/${runId}/${tab}`);

  return {
    page,
    open,
    close: () => browser.close(),

    /** The text of each row that a filter shows. It must show at least one. */
    rows(query: string) {
      return this.rowsAt(`${workflows}?query=${encodeURIComponent(query)}`);
    },

    async rowsAt(link: string) {
      await page.goto(link);
      const rows = page.getByTestId('workflows-summary-configurable-table-row');
      await rows.first().waitFor();
      // The first cell holds a check box.
      const cells = (await rows.all()).map((row) => row.locator('td:not(:first-child)').allInnerTexts());
      return (await Promise.all(cells)).map((texts) => texts.join(' ').replace(/\s+/g, ' ').trim());
    },

    /** The summary and the current details, each of which the UI renders as Markdown in a frame. */
    async metadata(operation) {
      await open(operation, 'user-metadata');
      const [summary, details] = [0, 1].map((index) =>
        page.locator('iframe').nth(index).contentFrame().locator('main'),
      );
      await details.waitFor();
      return { summary, details };
    },

    /** Keeps a picture, if SCREENSHOTS names a folder. */
    async screenshot(name: string) {
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
    },
  };
}
