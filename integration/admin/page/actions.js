// Everything that changes the server, with the dialogs that go before.
import * as api from './api.js';
import {byId} from './dom.js';
import {everyCommand, refresh, state, update} from './state.js';

/** With a token to ask for, the controls stay live and the first use asks. */
export const readOnly = () => !state.access || !state.access.can_change && !state.access.uses_token;

/** Shows a dialog until accept says yes to its form, or it is cancelled. */
function ask(dialog, accept = () => true) {
  return new Promise(resolve => {
    // This event comes a frame late, when the dialog may be asking its next question.
    dialog.onclose = () => dialog.open || resolve(false);
    dialog.querySelector('.cancel').onclick = () => dialog.close();
    dialog.querySelector('form').onsubmit = async event => {
      event.preventDefault();
      if (!await accept()) return;
      dialog.close();
      resolve(true);
    };
    dialog.showModal();
  });
}

function confirmed(title, text, verb) {
  byId('confirm-title').textContent = title;
  byId('confirm-text').textContent = text;
  byId('confirm-yes').textContent = verb;
  return ask(byId('confirm'));
}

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

let noticeTimer;

function notify(notice) {
  clearTimeout(noticeTimer);
  if (!notice.failed) noticeTimer = setTimeout(() => update({notice: null}), 20000);
  update({notice});
}

/**
 * Sends a change and announces it. If it is refused, the reason goes beside
 * key's editor, or with no key into the notice.
 */
async function send(path, body, {done, undo, key, question}) {
  if (!state.access.can_change && !await unlock()) return;
  if (question && !await confirmed(...question)) return;
  const shown = () => state.route.name === body.name;
  try {
    const settings = await api.post(path, body);
    if (shown()) {
      state.settings = settings;
      state.drafts.delete(key);
      state.refusals.delete(key);
    }
    notify({text: `${body.name === everyCommand ? 'All commands' : body.name}: ${done(settings)}`, undo});
  } catch (error) {
    if (error.status === 401) lock(); // the program has a new token
    const reason = error instanceof api.Refusal ? error.message : `${error.message}, so the change may not have been made`;
    if (key && shown()) {
      state.refusals.set(key, reason.replace(`command "${body.name}": `, '').replace(`${key}: `, ''));
      update({notice: null});
    } else {
      notify({text: reason, failed: true});
    }
  }
  refresh();
}

const find = (settings, key) => settings.settings.find(s => s.key === key);

function outcome(key) {
  return settings => {
    const s = find(settings, key);
    return `${key} is now ${s.value}${s.overridden ? '' : ` (${s.level})`}${s.lacks && s.value === 'true' ? `, but has no effect: the code must ${s.lacks}` : ''}`;
  };
}

/** Returns a function that puts these settings of the current route back as they are now. */
function restorer(...before) {
  const name = state.route.name;
  const done = before.length === 1 ? outcome(before[0].key) : () => 'the overrides are back';
  if (!before[0].overridden) return () => send('unset', {name, keys: [before[0].key]}, {done});
  return () => send('set', {name, values: Object.fromEntries(before.map(s => [s.key, s.value]))}, {done});
}

export function set(key, value) {
  const name = state.route.name;
  const question = name === everyCommand && ['Change every command?', `${key} will be ${value} for every command that has no override of its own.`, 'Change all'];
  return send('set', {name, values: {[key]: value}}, {key, question, done: outcome(key), undo: restorer(find(state.settings, key))});
}

export function unset(key) {
  return send('unset', {name: state.route.name, keys: [key]}, {key, done: outcome(key), undo: restorer(find(state.settings, key))});
}

export function unsetAll() {
  const overrides = state.settings.settings.filter(s => s.overridden);
  return send('unset', {name: state.route.name, keys: overrides.map(s => s.key)}, {done: () => 'the overrides are removed', undo: restorer(...overrides)});
}

const mode = 'circuit.mode';

export const forcedOpen = () => find(state.settings, mode).value === 'force_open';

export function forceOpen() {
  const {name, group} = state.settings;
  return send('set', {name, values: {[mode]: 'force_open'}}, {
    question: ['Force the circuit open?', `Every call of every command in the group ${group} will be rejected until you release it.`, 'Force open'],
    done: () => 'the circuit is forced open', undo: restorer(find(state.settings, mode)),
  });
}

/** Removes the override, or overrides a lower level that forces the circuit open. */
export function release() {
  const before = find(state.settings, mode);
  const [name, options] = [state.route.name, {done: outcome(mode), undo: restorer(before)}];
  return before.overridden ? send('unset', {name, keys: [mode]}, options) : send('set', {name, values: {[mode]: 'auto'}}, options);
}

export const reset = () => send('reset', {name: state.route.name}, {done: () => 'the circuit is reset'});
