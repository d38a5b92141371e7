// Sends a change, and tells how it went.
import {lock, unlock} from './access.js';
import * as api from './api.js';
import {confirmed} from './dialogs.js';
import {letGo} from './pointer.js';
import {sameScope, scopeName} from './scope.js';
import {refresh, render, state, update} from './state.js';

/** How long, in milliseconds, a notice that asks for nothing stays. The change stays in the list. */
const lingers = 20000;

export const notify = notice => update({notice: notice && {...notice, at: Date.now()}});

const isShown = scope => scope && state.settings && sameScope(scope, state.settings);

function explain(error) {
  if (!(error instanceof api.Refusal)) return `${error.message}, so it may not have been done`;
  return error.status === 409 ? `nothing was changed, because ${error.message}` : error.message;
}

/** Puts the reason beside the key's editor, or with none in sight into the notice. */
function fail(error, {scope, about, key, typed, change, changeId}) {
  if (error.status === 401) lock(); // the program has a new token
  const reason = explain(error).replace(`command "${scope?.name}": `, '');
  // The list of changes will tell whether one that was not answered has been made.
  const awaited = !change && !(error instanceof api.Refusal) && {id: changeId, key, typed};
  if (!key || !isShown(scope)) return notify({failure: `${about}: ${reason}`, change, ...awaited});
  const draft = state.drafts.get(key);
  if (draft && error.status === 409) draft.seen = undefined; // the user now knows, and may try again
  state.refusals.set(key, {text: reason.replace(`${key}: `, ''), at: Date.now()});
  notify(awaited || null);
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

const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(10)), n => (n % 32).toString(32)).join('');

/**
 * Makes a change, unless one with the same key or button is under way. prepare may ask
 * the server first, and returns {question, post}. post is given the change's origin, and
 * returns the notice. typed is the draft that it comes from, and change the one that it undoes or repeats.
 */
export async function send({scope, about = scopeName(scope), key, typed, id = key, change}, prepare) {
  if (state.saving.has(id) || !state.access.can_change && !await unlock()) return;
  state.refusals.delete(key);
  const origin = {id: newId(), via: 'the page'};
  let prepared;
  try {
    prepared = await underWay(id, prepare);
    if (prepared.question && !await confirmed(prepared.question)) return;
    notify({text: 'Saving…', busy: true});
    const notice = await underWay(id, () => prepared.post(origin));
    if (isShown(scope)) settleDraft({key, typed});
    notify(notice);
  } catch (error) {
    const unsent = !prepared && !(error instanceof api.Refusal);
    fail(unsent ? new api.Refusal(0, `nothing was changed, because ${error.message}`) : error, {scope, about, key, typed, change, changeId: origin.id});
  }
  letGo();
  refresh();
}

/** Returns a post for a change of settings. notes says what else there is to know of the settings that it leaves. */
export const posting = (path, body, notes = () => []) => async origin => {
  const {change, ...after} = await api.post(path, {...origin, ...body});
  if (after.settings && isShown(after)) state.settings = after;
  return {change, notes: after.settings ? notes(after).filter(Boolean) : []};
};

/** Brings the notice up to date with its change, and removes the messages that have had their time. */
export function review(latest) {
  const {notice} = state;
  if (latest && latest.id === (notice?.change?.id ?? notice?.id)) {
    if (!notice.change) {
      state.refusals.delete(notice.key);
      settleDraft(notice);
      Object.assign(notice, {failure: '', notes: ['The change was made after all.'], at: Date.now()});
    }
    if (latest.undone) notice.notes = [];
    if (latest.undone && latest.complete) notice.failure = '';
    notice.change = latest;
  }
  const isOld = ({at}) => Date.now() - at > lingers;
  if (notice && isOld(notice) && !notice.busy && !notice.failure && !notice.missed?.length && notice.change?.complete !== false) state.notice = null;
  for (const [key, refusal] of state.refusals) {
    if (!state.drafts.has(key) && isOld(refusal)) state.refusals.delete(key);
  }
}
