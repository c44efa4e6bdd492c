export { checkAccount } from './check-account.js';
