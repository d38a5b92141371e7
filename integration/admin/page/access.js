// Whether this browser may make changes.
import * as api from './api.js';
import {ask} from './dialogs.js';
import {byId} from './dom.js';
import {state, update} from './state.js';

/** With a token to ask for, the controls stay live and the first use asks. */
export const readOnly = () => !state.access.can_change && !state.access.uses_token;

export async function unlock() {
  const [field, problem] = [byId('token'), byId('unlock-problem')];
  problem.textContent = '';
  const unlocked = await ask(byId('unlock'), async () => {
    const access = await api.access(field.value).catch(error => ({reason: error.message}));
    problem.textContent = access.reason ?? '';
    field.select();
    if (access.can_change) {
      api.token.set(field.value);
      update({access});
    }
    return access.can_change;
  });
  field.value = '';
  return unlocked;
}

export function lock() {
  api.token.set('');
  update({access: {can_change: false, uses_token: true}});
}
