// What the page must say above all else.
import {h} from './dom.js';
import * as format from './format.js';
import {scopeName} from './scope.js';
import {isLive, isRecent, showsList, state, update} from './state.js';

const opened = Date.now();

/** Reports whether answers have stopped, or have not begun when they should have. */
export const isOffline = () => state.answered ? !isLive() : Boolean(state.failure) || !isRecent(opened);

export function outage() {
  if (!isOffline()) return null;
  const shown = showsList() ? state.list?.time : (state.settings || state.route.view) && state.status?.time;
  return h('p', {},
    h('strong', {}, 'Connection lost: '), `${state.failure || 'the server does not answer'}. `,
    shown && ['What you see is from ', h('time', {datetime: shown}, format.clock(shown)), '. '], 'Still trying.');
}

function dropped(overrides) {
  const isForced = o => o.key === 'circuit.mode' && o.value === 'force_open';
  const lines = overrides.toSorted((a, b) => isForced(b) - isForced(a))
    .map(o => isForced(o) ? `${scopeName(o.scope)} is no longer forced open` : `${scopeName(o.scope)} has lost ${o.key} ${o.value}`);
  return lines.length > 0 && `: ${format.some(lines, 4)}`;
}

export function restart() {
  if (!state.restart) return null;
  const {time, isOlder, overrides} = state.restart;
  return h('div', {},
    isOlder
      ? h('p', {}, h('strong', {}, 'Another process answers at this address. '),
        'Each has figures and overrides of its own. To see them all, run “resilient dashboard”.')
      : h('p', {}, h('strong', {}, `The program restarted at ${format.clock(time)}. `),
        'Its circuits and figures began anew, so this may not be a recovery. Every override is gone', dropped(overrides), '.'),
    h('button', {onclick: () => update({restart: null})}, 'Dismiss'));
}

export function notice() {
  if (!state.notice) return null;
  const {text, undo, missed = [], tone = 'done'} = state.notice;
  return h(`div.${tone}`, {},
    h('section', {}, [text, ...missed].map(line => h('p', {}, line))),
    undo && h('button', {id: 'undo', onclick: undo}, 'Undo'),
    h('button', {'data-key': 'dismiss', onclick: () => update({notice: null}), 'aria-label': 'Dismiss'}, '×'));
}
