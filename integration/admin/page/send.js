// Sends a change, and tells how it went.
import {lock, unlock} from './access.js';
import * as api from './api.js';
import {confirmed} from './dialogs.js';
import {describeReach, find, sameScope, scopeName} from './scope.js';
import {refresh, render, state, update} from './state.js';

/** How long, in milliseconds, the outcome of a change stays on the page. */
const lingers = 20000;

let noticeTimer;

export function notify(notice) {
  clearTimeout(noticeTimer);
  if (notice && !['busy', 'partial'].includes(notice.tone)) noticeTimer = setTimeout(() => update({notice: null}), lingers);
  update({notice});
}

const isShown = scope => scope && state.settings && sameScope(scope, state.settings);

function explain(error) {
  if (!(error instanceof api.Refusal)) return `${error.message}, so the change may not have been made`;
  return error.status === 409 ? `nothing was changed, because ${error.message}` : error.message;
}

/** Puts the reason beside the key's editor, or with none in sight into the notice. */
function fail(error, {scope, about, key, text}) {
  if (error.status === 401) lock(); // the program has a new token
  const reason = explain(error).replace(`command "${scope?.name}": `, '');
  if (!key || !isShown(scope)) return notify({text: `${about}: ${reason}`, tone: 'failed'});
  const draft = state.drafts.get(key);
  if (draft && error.status === 409) draft.seen = undefined; // the user now knows, and may try again
  state.refusals.set(key, {text: reason.replace(`${key}: `, ''), at: Date.now(), unsure: error instanceof api.Refusal ? undefined : text});
  notify(null);
}

/** Tells of a change. If it missed a process, the notice stays until it is dismissed. */
function announce(text, reach, undo) {
  if (!reach) return notify({text, undo});
  const {summary, missed} = describeReach(reach);
  notify({text: `${text}. ${summary}`, missed, undo, tone: missed.length ? 'partial' : 'done'});
}

/** Drops the draft that was saved. One that was typed meanwhile now stands over the new value. */
function settleDraft({key, typed}) {
  const draft = state.drafts.get(key);
  if (draft?.text === typed) state.drafts.delete(key);
  else if (draft) draft.seen = undefined;
}

/** Shows a key or button as busy while work runs. */
async function underWay(id, work) {
  state.saving.add(id);
  render();
  try {
    return await work();
  } finally {
    state.saving.delete(id);
    render();
  }
}

/**
 * Makes a change, unless one with the same key or button is under way.
 * prepare returns {path, body, question, done, undo}, where the last two are
 * given the answer, and may ask the server first. typed is the draft it comes from.
 */
export async function send({scope, about = scopeName(scope), key, typed, id = key}, prepare) {
  if (state.saving.has(id) || !state.access?.can_change && !await unlock()) return;
  state.refusals.delete(key);
  let change;
  try {
    change = await underWay(id, prepare);
    if (change.question && !await confirmed(change.question)) return;
    notify({text: 'Saving…', tone: 'busy'});
    const answer = await underWay(id, () => api.post(change.path, change.body));
    if (isShown(scope)) settleDraft({key, typed});
    if (isShown(answer)) state.settings = answer;
    announce(`${about}: ${change.done(answer)}`, answer.reach, change.undo?.(answer));
  } catch (error) {
    const unsent = !change && !(error instanceof api.Refusal);
    fail(unsent ? new api.Refusal(0, `nothing was changed, because ${error.message}`) : error, {scope, about, key, text: change?.body.values?.[key]});
  }
  refresh();
}

/** Removes the messages that fresh settings have overtaken. */
export function reviewRefusals(settings) {
  for (const [key, {at, unsure}] of state.refusals) {
    if (unsure !== undefined && find(settings, key).value === unsure) {
      state.refusals.delete(key);
      state.drafts.delete(key);
      notify({text: `${scopeName(settings)}: the change was made after all, and ${key} is now ${unsure}`});
    } else if (!state.drafts.has(key) && Date.now() - at > lingers) {
      state.refusals.delete(key);
    }
  }
}
