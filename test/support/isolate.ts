// Runs before each test file, so that no client which a test makes can pick up the user's own account, server or proxy.
import { DUMMY_AWS_SETTINGS, isolatedEnvironment } from '../../testing/servers/environment.js';

const isolated = isolatedEnvironment({
  ...DUMMY_AWS_SETTINGS,
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  TEMPORAL_CONFIG_FILE: DUMMY_AWS_SETTINGS.AWS_CONFIG_FILE,
});
for (const name of Object.keys(process.env)) delete process.env[name];
Object.assign(process.env, isolated);
