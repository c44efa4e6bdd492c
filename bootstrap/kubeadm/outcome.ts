import { stripVTControlCharacters } from 'node:util';

// How a machine tells its console what became of kubeadm, and how that is read back. The commands are POSIX sh. They put
// each marker together as they run, so that a trace or a copy of them is not taken for an outcome.

const FOLDER = '/run/cluster-api';
const SUCCESS_FILE = `${FOLDER}/bootstrap-success.complete`;
const LOG = `${FOLDER}/kubeadm.log`;

const QUOTE = `sed 's/^/output: /; s/^/millwright: kubeadm /'`;
const mark = (outcome: string): string => `printf '\\nmillwright: kubeadm %s\\n' ${outcome}`;
const MARKED_LINE = /millwright: kubeadm (?:(succeeded|failed)|output: (.*))/g;

const MAX_OUTPUT = 1500;
const SECRET = /[a-z0-9]{6}\.[a-z0-9]{16}(?![a-z0-9])|(?<!sha256:)\b[0-9a-f]{64}\b/gi;

/** With a verbosity of 5 or more, kubeadm follows its error with a stack trace. */
const STACK_FRAME = /^\s*\S+\.(go|s):\d+$|^(k8s\.io\/|github\.com\/|runtime\.|main\.)\S+$/;

/** Reports a script that fails before it reaches kubeadm. The status 143 is a shutdown, which a command may ask for. */
export const REPORT_EARLY_EXIT = `millwright_on_exit() {
  if [ "$1" = 0 ] || [ "$1" = 143 ] || [ -e ${LOG} ]; then return; fi
  echo "preKubeadmCommands ended with status $1 before kubeadm could run" | ${QUOTE}
  ${mark('failed')}
}
trap 'millwright_on_exit $?' EXIT`;

/** Ends a script if kubeadm has failed. */
export const EXIT_IF_FAILED = `[ -e ${SUCCESS_FILE} ] || exit 1`;

/** Runs the command and reports its outcome. A failure does not end the script, even under `set -e`. */
export function reporting(command: string): string {
  return `mkdir -p ${FOLDER}
{ ${command} 2>&1 && echo success > ${SUCCESS_FILE}; echo; } | (umask 077; tee ${LOG}) || true
if [ -e ${SUCCESS_FILE} ]; then
  ${mark('succeeded')}
else
  tail -n 60 ${LOG} | ${QUOTE}
  ${mark('failed')}
fi`;
}

/** The last outcome on a console. Its `output` has no join token or certificate key, since failures are not sealed. */
export function kubeadmOutcomeIn(
  console: string,
): { succeeded: true } | { succeeded: false; output: string } | undefined {
  const marked = [...stripVTControlCharacters(console).matchAll(MARKED_LINE)];
  const [end, previous = -1] = marked.flatMap(([, outcome], index) => (outcome ? index : [])).reverse();
  if (end === undefined) return undefined;
  if (marked[end]?.[1] === 'succeeded') return { succeeded: true };

  const lines = marked.slice(previous + 1, end).map(([, , line = '']) => line.trimEnd());
  const output = lines
    .filter((line) => line && !STACK_FRAME.test(line))
    .join('\n')
    .replace(SECRET, '[hidden]');
  return { succeeded: false, output: output.length > MAX_OUTPUT ? `…${output.slice(1 - MAX_OUTPUT)}` : output };
}
