// The changes that the page can make. Each is conditional on the values that the
// page showed, and asks first if it reaches far or forces a circuit open.
import * as api from './api.js';
import * as format from './format.js';
import {circuitScope, differing, extent, find, isEvery, isStoring, sameScope, scopeOf, sharers, siblings} from './scope.js';
import {send} from './send.js';
import {state} from './state.js';

const [mode, forced] = ['circuit.mode', 'force_open'];

export const forcedOpen = (settings = state.settings) => find(settings, mode).value === forced;

/** Returns the values that the user took to be in force: for a draft, the one that it was typed over. */
const seenValues = all => Object.fromEntries(all.map(s => [s.key, state.drafts.get(s.key)?.seen ?? s.value]));

const forceQuestion = (settings, why) => ({
  title: isEvery(settings) ? 'Force every circuit open?' : 'Force the circuit open?', verb: 'Force open',
  lines: [why, `Every call of ${sharers(settings)} will be rejected until you release it.`, extent()],
});

/** Says what a key's value now is, and for whom it is not. */
function outcome(key, before) {
  return after => {
    const s = find(after, key);
    const shares = s.shared && siblings(before).length > 0;
    return [
      `${key} is now ${s.value}${s.overridden ? '' : ` (${s.level})`}`,
      shares && `, also for ${format.some(siblings(before), 5)}`,
      s.differing && `, but not for ${differing(s)}`,
      s.lacks && s.value === 'true' && `, but has no effect: the code must ${s.lacks}`,
    ].filter(Boolean).join('');
  };
}

/** Returns what makes the Undo of a change to the given settings. */
function undoer(before) {
  const isForced = o => o.key === mode && o.value === forced;
  return ({receipt}) => receipt && (() => send({scope: receipt.scope, id: 'undo'}, () => {
    const lifted = forcedOpen(before) || receipt.before?.some(isForced);
    const mayForce = receipt.keys.includes(mode) && (lifted || isEvery(before) && !receipt.after?.some(isForced));
    return {
      path: 'undo', body: receipt,
      question: mayForce && (lifted ? forceQuestion(before, 'This undoes its release.') : everyQuestion(`${mode} goes back to what it was.`)),
      done: receipt.keys.length === 1 ? outcome(receipt.keys[0], before) : () => 'the overrides are back',
    };
  }));
}

const everyQuestion = (...lines) => ({title: 'Change every command?', lines: [...lines, extent()], verb: 'Change all'});

function setQuestion(settings, s, value, everywhere) {
  if (s.key === mode && value === forced) return forceQuestion(settings);
  const removes = everywhere && 'Overrides of this key on single groups and commands are removed.';
  if (isEvery(settings)) return everyQuestion(`${s.key} will be ${value} for every command${everywhere ? '' : ` that has no ${isStoring() ? 'value' : 'override'} of its own`}.`, removes);
  return everywhere && {title: 'Change every member?', lines: [`${s.key} will be ${value} for ${sharers(settings)}.`, removes, extent()], verb: 'Change all'};
}

/** Overrides a key. With everywhere, no command within the scope keeps another value. */
export function set(key, typed, {everywhere = false, scope = scopeOf(state.settings), temporary = state.temporary, id} = {}) {
  const before = state.settings;
  const s = find(before, key);
  const seen = seenValues([s]);
  return send({scope, key: id ? undefined : key, typed, id}, async () => {
    const {value} = await api.get('check', {key, value: typed});
    return {
      path: 'set', body: {...scope, values: {[key]: value}, seen, everywhere, temporary},
      question: setQuestion(before, s, value, everywhere), done: outcome(key, before), undo: undoer(before),
    };
  });
}

function unsetQuestion(settings, all) {
  const effects = all.map(s => `${s.key} goes from ${s.value} to ${s.uncovered}.`);
  const circuit = all.find(s => s.key === mode);
  if (circuit?.uncovered === forced && circuit.value !== forced) return forceQuestion(settings, `Beneath this override, ${mode} is ${forced}.`);
  if (isEvery(settings)) return everyQuestion(...effects);
  const releases = circuit?.value === forced && `This releases the circuit of ${sharers(settings)}.`;
  const shared = all.some(s => s.shared) && siblings(settings).length > 0 && `Shared keys also change for ${format.some(siblings(settings), 8)}.`;
  return all.length > 1 && (releases || shared) && {title: `Remove ${format.plural(all.length, 'override')}?`, lines: [...effects, releases || shared], verb: 'Remove'};
}

function remove(all, {key, id}, done) {
  const before = state.settings;
  const scope = scopeOf(before);
  return send({scope, key, id}, () => ({
    path: 'unset', body: {...scope, keys: all.map(s => s.key), seen: seenValues(all), temporary: state.temporary},
    question: unsetQuestion(before, all), done, undo: undoer(before),
  }));
}

export const unset = key => remove([find(state.settings, key)], {key}, outcome(key, state.settings));

export function unsetAll() {
  const all = state.settings.settings.filter(s => s.overridden);
  const stays = after => forcedOpen(after) ? '; the circuit is still forced open' : '';
  return remove(all, {id: 'unset-all'}, after => `removed ${format.some(all.map(s => s.key), 5)}${stays(after)}`);
}

export const stopRetries = () => set('retry.enabled', 'false', {everywhere: true, id: 'stop-retries'});

export const forceOpen = () => set(mode, forced, {scope: circuitScope(state.settings), id: 'force'});

/** Gives the circuit the mode that it had before it was forced open. */
export function release() {
  const before = state.settings;
  const s = find(before, mode);
  const holder = s.set_for;
  const temporary = state.temporary || s.level.includes('override'); // releasing an override stores nothing
  const previous = holder && before.overrides?.find(o => o.key === mode && sameScope(o.scope, holder))?.previous;
  // What "*", a file or the code forces open is released for this group alone.
  if (!holder || isEvery(holder)) return set(mode, previous ?? 'auto', {scope: circuitScope(before), temporary, id: 'force'});
  if (previous) return set(mode, previous, {scope: scopeOf(holder), temporary, id: 'force'});
  return send({scope: holder, id: 'force'}, () => ({
    path: 'unset', body: {...holder, keys: [mode], seen: seenValues([s]), temporary}, done: outcome(mode, before), undo: undoer(before),
  }));
}

/** Counts the processes of a fleet whose circuit is forced open while that of most is not. */
export const forcedOnSome = () => find(state.settings, mode).variants?.slice(1).find(v => v.value === forced)?.processes.length ?? 0;

export const releaseSome = () => set(mode, find(state.settings, mode).value, {scope: circuitScope(state.settings), temporary: true, id: 'release-some'});

export function reset() {
  const [scope, reached] = [scopeOf(state.settings), sharers(state.settings)];
  return send({scope, id: 'reset'}, () => ({path: 'reset', body: scope, done: () => `the circuit of ${reached} is reset`}));
}
