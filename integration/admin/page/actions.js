// The changes of settings that the page can make. Each is conditional on what the
// page showed, and asks first if it reaches far or forces a circuit open.
import * as api from './api.js';
import * as format from './format.js';
import {circuitScope, differing, extent, find, held, isEvery, isStoring, sameScope, scopeName, scopeOf, sharers, siblings} from './scope.js';
import {posting, send} from './send.js';
import {state} from './state.js';

const [mode, forced, retry] = ['circuit.mode', 'force_open', 'retry.enabled'];

export const forcedOpen = (settings = state.settings) => find(settings, mode).value === forced;

/** Returns the values that the user took to be in force: for a draft, the one that it was typed over. */
const seenValues = all => Object.fromEntries(all.map(s => [s.key, state.drafts.get(s.key)?.seen ?? s.value]));

/** Returns the overrides and stored values of some keys that the page shows, unless a request has no room for them. */
function seenOverrides(settings, keys) {
  const seen = held(settings).filter(o => keys.includes(o.key)).map(({scope, key, value}) => ({scope, key, value}));
  return JSON.stringify(seen).length < 20000 ? seen : undefined;
}

const forcing = (...lines) => ({title: 'Force the circuit open?', verb: 'Force open', lines});

const forceQuestion = (settings, why) => forcing(why, `Every call of ${sharers(settings)} will be rejected until you release it.`, extent());

/** Asks if removing an override would uncover a circuit that is forced open. */
const uncovering = (settings, s) => s?.key === mode && s.uncovered === forced && s.value !== forced && forceQuestion(settings, `Beneath this override, ${mode} is ${forced}.`);

const everyQuestion = (...lines) => ({title: 'Change every command?', lines: [...lines, extent()], verb: 'Change all'});

/** Says whom else a key's new value reaches, and whom it does not. */
const notesOn = key => after => {
  const s = find(after, key);
  return [
    s.shared && siblings(after).length > 0 && `This is also for ${format.some(siblings(after), 5)}.`,
    s.differing && `It is not for ${differing(s)}.`,
    s.lacks && s.value === 'true' && `It has no effect: the code must ${s.lacks}.`,
  ];
};

function setQuestion(settings, s, value, everywhere) {
  if (s.key === mode && value === forced) return forceQuestion(settings);
  const removes = everywhere && s.differing && `This replaces the values of ${differing(s)}.`;
  if (isEvery(settings)) return everyQuestion(`${s.key} will be ${value} for every command${everywhere ? '' : ` that has no ${isStoring() ? 'value' : 'override'} of its own`}.`, removes);
  return everywhere && {title: 'Change every member?', lines: [`${s.key} will be ${value} for ${sharers(settings)}.`, removes, extent()], verb: 'Change all'};
}

/** Sets a key. With everywhere, no command within the scope keeps another value. */
export function set(key, typed, {everywhere = false, scope = scopeOf(state.settings), temporary = state.temporary, id} = {}) {
  const before = state.settings;
  const s = find(before, key);
  const conditions = {seen: seenValues([s]), seen_overrides: everywhere ? seenOverrides(before, [key]) : undefined};
  return send({scope, key: id ? undefined : key, typed, id}, async () => {
    const {value} = await api.get('check', {key, value: typed});
    return {
      question: setQuestion(before, s, value, everywhere),
      post: posting('set', {...scope, values: {[key]: value}, ...conditions, everywhere, temporary}, notesOn(key)),
    };
  });
}

function undoing(change) {
  const edits = [...change.stored ?? [], ...change.processes.flatMap(p => [...p.effects ?? [], ...p.overrides ?? []])];
  const releases = edits.some(e => e.key === mode && e.from === forced && e.to !== forced);
  return {
    question: releases && forcing(`This undoes a release. Calls within ${scopeName(change)} will be rejected again.`),
    post: posting('undo', {id: change.id}),
  };
}

export const undo = (change, id) => send({about: 'Undo', id, change}, () => undoing(change));

export function repeat(change, id) {
  const question = change.values?.[mode] === forced && forcing(`${change.title}, wherever that is not in force.`);
  return send({about: 'Repeat', id, change}, () => ({question, post: posting('repeat', {id: change.id})}));
}

/** Returns the change in force that gave a scope's keys their values everywhere. Only its undo takes all of that back. */
async function sweeping(scope, keys) {
  const {changes} = await api.get('changes', {name: scope.name});
  return changes.find(c => c.everywhere && c.can_undo && !c.undone && sameScope(c, scope) && String(Object.keys(c.values ?? {})) === String(keys.toSorted()));
}

function unsetQuestion(settings, all) {
  const effects = all.map(s => s.uncovered && s.uncovered !== s.value ? `${s.key} goes from ${s.value} to ${s.uncovered}.` : `${s.key} ${s.value} is removed, so that the levels below apply.`);
  const circuit = all.find(s => s.key === mode);
  if (isEvery(settings)) return everyQuestion(...effects);
  const releases = circuit?.value === forced && `This releases the circuit of ${sharers(settings)}.`;
  const shared = all.some(s => s.shared) && siblings(settings).length > 0 && `Shared keys also change for ${format.some(siblings(settings), 8)}.`;
  return all.length > 1 && (releases || shared) && {title: `Remove ${format.plural(all.length, 'override')}?`, lines: [...effects, releases || shared], verb: 'Remove'};
}

function remove(all, {key, id}, notes) {
  const before = state.settings;
  const [scope, keys] = [scopeOf(before), all.map(s => s.key)];
  const body = {...scope, keys, seen: seenValues(all), seen_overrides: seenOverrides(before, keys), temporary: state.temporary};
  return send({scope, key, id}, async () => {
    const change = (scope.is_group || isEvery(scope)) && await sweeping(scope, keys);
    return change ? undoing(change) : {question: uncovering(before, all.find(s => s.key === mode)) || unsetQuestion(before, all), post: posting('unset', body, notes)};
  });
}

export const unset = (key, id) => remove([find(state.settings, key)], id ? {id} : {key}, notesOn(key));

export function unsetAll() {
  const all = state.settings.settings.filter(s => s.overridden);
  return remove(all, {id: 'unset-all'}, after => [
    forcedOpen(after) && 'The circuit is still forced open.',
    ...all.map(s => find(after, s.key)).map(s => s.differing && `${s.key} has another value in ${differing(s)}.`),
  ]);
}

/** Removes one override, or one stored value, and nothing else. */
export function removeHeld({scope, key, value, store}, id) {
  const before = state.settings;
  const question = !store && sameScope(scope, before) && uncovering(before, find(before, key)) || {
    title: `Remove this ${store ? 'stored value' : 'override'}?`, verb: 'Remove', lines: [`${key} ${value}, for ${scopeName(scope)}.`, 'What lies beneath it will apply.'],
  };
  return send({scope, id}, () => ({question, post: posting('unset', {...scope, keys: [key], temporary: !store, stored_only: Boolean(store)})}));
}

/** Reports whether somebody has stopped all retries in some process, and whether that holds for every command in every process. */
export function stoppedRetries(settings) {
  const s = find(settings, retry);
  const some = s.overridden && held(settings).some(o => isEvery(o.scope) && o.key === retry && o.value === 'false');
  return {some, all: some && s.value === 'false' && !s.differing && !s.variants};
}

export const stopRetries = () => set(retry, 'false', {everywhere: true, id: 'stop-retries'});

export const allowRetries = () => unset(retry, 'allow-retries');

export const forceOpen = () => set(mode, forced, {scope: circuitScope(state.settings), id: 'force'});

/** Gives the circuit the mode that it had before it was forced open. */
export function release() {
  const before = state.settings;
  const s = find(before, mode);
  const holder = s.set_for;
  const temporary = state.temporary || s.level.includes('override'); // releasing an override stores nothing
  const previous = holder && held(before).find(o => o.key === mode && o.value === forced && sameScope(o.scope, holder))?.previous;
  // What "*", a file or the code forces open is released for this group alone.
  if (!holder || isEvery(holder)) return set(mode, previous ?? 'auto', {scope: circuitScope(before), temporary, id: 'force'});
  if (previous) return set(mode, previous, {scope: scopeOf(holder), temporary, id: 'force'});
  return send({scope: holder, id: 'force'}, () => ({post: posting('unset', {...holder, keys: [mode], seen: seenValues([s]), temporary})}));
}

/** Counts the processes whose circuit is forced open while that of most is not. */
export const forcedOnSome = () => find(state.settings, mode).variants?.slice(1).find(v => v.value === forced)?.processes.length ?? 0;

export const releaseSome = () => set(mode, find(state.settings, mode).value, {scope: circuitScope(state.settings), temporary: true, id: 'release-some'});

export function reset() {
  const scope = scopeOf(state.settings);
  return send({scope, id: 'reset'}, () => ({post: posting('reset', scope)}));
}
