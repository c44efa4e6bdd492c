import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect } from 'vitest';

/** Must reach the machine, and show in no log and in no user data that only points at a store. */
export const SECRET = `token-${randomBytes(8).toString('hex')}`;

export interface CloudInitPayload {
  text: string | Buffer;
  /** What the first boot leaves. Commands append, so one that runs twice shows. */
  files: Record<string, unknown>;
  user?: string;
  /** What no log may hold, if not `SECRET`. */
  secret?: string;
}

const cloudConfigText = `#cloud-config
users:
  - name: operator1
    shell: /bin/sh
write_files:
  - path: /etc/join-token
    permissions: '0600'
    content: ${SECRET} é☃
bootcmd:
  - echo boot >> /root/every-boot
runcmd:
  - echo run >> /root/once
`;

export const cloudConfig: CloudInitPayload = {
  text: cloudConfigText,
  files: { '/etc/join-token': `${SECRET} é☃`, '/root/every-boot': 'boot\n', '/root/once': 'run\n' },
  user: 'operator1',
};

/** As kubeadm's bootstrap provider writes it. */
export const jinja: CloudInitPayload = {
  text: `## template: jinja
#cloud-config

write_files:
-   path: /etc/kubeadm-join.yaml
    content: |
      name: '{{ ds.meta_data.local_hostname }}'
      token: ${SECRET}
runcmd:
  - echo {{ v1.instance_id }} >> /root/joined
`,
  files: {
    '/etc/kubeadm-join.yaml': `name: 'ip-10-0-0-7'\ntoken: ${SECRET}\n`,
    '/root/joined': expect.stringMatching(/^i-\w+\n$/),
  },
};

const scriptText = `#!/bin/sh\necho ${SECRET} >> /root/script\n`;

export const script: CloudInitPayload = { text: scriptText, files: { '/root/script': `${SECRET}\n` } };

const partHandler = `def list_types():
    return ["text/x-greeting"]

def handle_part(data, content_type, filename, payload):
    if content_type == "text/x-greeting":
        with open("/root/greeting", "a") as file:
            file.write(payload)
`;

const multipartText = [
  'Content-Type: multipart/mixed; boundary="part"\nMIME-Version: 1.0\n',
  `Content-Type: text/cloud-config; charset="utf-8"\n\n${cloudConfigText}`,
  `Content-Type: text/x-shellscript\n\n${scriptText}`,
  'Content-Type: text/cloud-boothook\n\n#!/bin/sh\necho hook > /root/boothook\n',
  `Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n${gzipSync('#!/bin/sh\necho é >> /root/gzipped\n').toString('base64')}`,
  `Content-Type: text/part-handler\n\n${partHandler}`,
  'Content-Type: text/x-greeting\n\nhello',
  'Content-Type: text/x-shellscript\nLaunch-Index: 1\n\n#!/bin/sh\necho for another instance >> /root/script\n',
]
  .join('\n--part\n')
  .concat('\n--part--\n');

export const multipart: CloudInitPayload = {
  text: multipartText,
  files: {
    ...cloudConfig.files,
    ...script.files,
    '/root/boothook': 'hook\n',
    '/root/gzipped': 'é\n',
    '/root/greeting': 'hello',
  },
  user: cloudConfig.user,
};

/** A script with `bytes` that gzip cannot shrink. */
export function largeScript(bytes: number): CloudInitPayload {
  const noise = randomBytes(bytes)
    .toString('base64')
    .replace(/.{1,76}/g, '$&\n');
  return {
    text: `${scriptText}cat > /root/noise <<END\n${noise}END\n`,
    files: { ...script.files, '/root/noise': noise },
  };
}

export function savedOnWindows(payload: CloudInitPayload, encoding: 'utf8' | 'utf16le'): CloudInitPayload {
  return { ...payload, text: Buffer.from(`\uFEFF${payload.text.toString().replaceAll('\n', '\r\n')}`, encoding) };
}
