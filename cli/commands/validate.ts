import { checkPayload } from '../../bootstrap/payload.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { describeProblem, ManifestError } from '../../client/manifests/problems.js';
import { type Problem, RequestError } from '../../contract/failures.js';
import { loadFiles, requireFiles } from '../files.js';
import type { FileFlags, OutputFlags } from '../flags.js';
import { problemLine } from '../output/failure.js';
import { print, printJson, say, warn } from '../output/terminal.js';

export async function validate(flags: FileFlags & OutputFlags): Promise<void> {
  requireFiles(flags);
  const manifests = await loadFiles(flags);
  warn(manifests.warnings);
  const { missing } = manifests.validate();
  const dataWarnings = checkBootstrapData(manifests);
  warn(dataWarnings);

  if (flags.json) {
    printJson({ warnings: [...manifests.warnings, ...dataWarnings], missing });
    return;
  }
  print('The files are valid.');
  if (missing.length > 0) say(['To create from them, also supply:', ...missing.map((one) => `  ${problemLine(one)}`)]);
}

/** The checks that a worker makes once it has opened the data. Returns their warnings. */
function checkBootstrapData(manifests: LoadedManifests): string[] {
  const problems: Problem[] = [];
  const warnings: Problem[] = [];
  const checked = new Set<unknown>();

  for (const [index, { bootstrap }] of manifests.machinesSoFar().entries()) {
    if (!bootstrap?.text || checked.has(bootstrap.text)) continue;
    checked.add(bootstrap.text);
    const at = (message: string): Problem => ({ path: `machines[${index}].bootstrap`, message });
    try {
      const payload = checkPayload(bootstrap.format, Buffer.from(bootstrap.text));
      warnings.push(...payload.warnings.map((warning) => at(warning.replace(/^bootstrap: /, ''))));
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      problems.push(...error.problems.map(({ message }) => at(message)));
    }
  }
  if (problems.length > 0) throw new ManifestError(manifests.locate(problems));
  return manifests.locate(warnings).map(describeProblem);
}
