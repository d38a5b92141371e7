// A scope is what an override applies to: a command, a group, or every command.
// These functions take a scope's settings, and say whom its changes reach.
import * as format from './format.js';
import {everyCommand, isFleet, state} from './state.js';

export const scopeOf = ({name, is_group = false}) => ({name, is_group});
export const sameScope = (a, b) => a.name === b.name && !a.is_group === !b.is_group;
export const isEvery = scope => scope.name === everyCommand;
export const scopeName = scope => isEvery(scope) ? 'all commands' : scope.is_group ? `group ${scope.name}` : scope.name;

export const find = (settings, key) => settings.settings.find(s => s.key === key);

/** Returns the other commands of a command's group. */
export const siblings = ({name, is_group, members = []}) => is_group ? [] : members.filter(member => member !== name);

/** Returns the scope that holds a circuit's mode: the group, unless that is just this command. */
export const circuitScope = settings =>
  settings.group === settings.name && !siblings(settings).length ? scopeOf(settings) : {name: settings.group, is_group: true};

/** Names the commands that a shared key reaches. */
export const sharers = settings => isEvery(settings) ? 'every command' : format.some(settings.members, 8);

/** Names the commands whose value of a key is not the scope's, with their values. */
export function differing(s) {
  const named = (s.differing ?? []).map((name, i) => `${name} (${s.differing_values?.[i]})`);
  return format.some(named, 5);
}

/** Reports whether changes go to a fleet's store, and are no overrides. */
export const isStoring = () => Boolean(state.status.fleet.store) && !state.temporary;

/** Says which kind of change the page makes: where it takes effect, and for how long. */
export function extent() {
  const {fleet} = state.status;
  if (!isFleet()) return 'A change acts at once, in this process only, until it restarts.';
  if (isStoring()) return `A change is stored in ${fleet.store} for the whole fleet, and also reaches processes that start later.`;
  const up = format.processes(fleet.processes.filter(p => !p.error).length);
  return `A change is an override in the ${up} that can be reached now. One that restarts or starts later will not have it.`;
}

/** Returns the overrides and the stored values that the settings list. */
export const held = ({overrides = [], stored = []}) => [...overrides, ...stored];
