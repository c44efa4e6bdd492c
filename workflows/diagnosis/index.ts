export { checkAccount } from './check-account.js';
export { describeMachine } from './describe-machine.js';
