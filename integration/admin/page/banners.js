// What the page must say above all else.
import {changeButtons, reportOf} from './changes.js';
import {h} from './dom.js';
import * as format from './format.js';
import {sameScope, scopeName} from './scope.js';
import {isLive, isRecent, linkTo, render, showsList, state, update} from './state.js';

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

const dismissed = new Set();
const nameOfRestart = p => `${p.name} ${p.restarted}`;

/** Returns the processes that have restarted, each with the overrides that it still lacks. */
function restarts() {
  const isBack = (p, o) => p.overrides?.some(now => now.key === o.key && sameScope(now.scope, o.scope));
  return (state.status?.fleet.processes ?? [])
    .map(p => p.name ? p : {...p, ...state.restart})
    .filter(p => p.restarted && !dismissed.has(nameOfRestart(p)))
    .map(p => ({...p, lost: p.lost?.filter(o => !isBack(p, o)) ?? []}))
    .filter(p => !p.name || p.lost.length > 0); // the overview names the others
}

function describeLost(overrides) {
  const isForced = o => o.key === 'circuit.mode' && o.value === 'force_open';
  const lines = overrides.toSorted((a, b) => isForced(b) - isForced(a))
    .map(o => isForced(o) ? `${scopeName(o.scope)} is no longer forced open` : `${scopeName(o.scope)} has lost ${o.key} ${o.value}`);
  return lines.length > 0 && ` There, ${format.some([...new Set(lines)], 4)}.`;
}

export function restart() {
  const all = restarts();
  if (!all.length) return null;
  const dismiss = () => {
    all.forEach(p => dismissed.add(nameOfRestart(p)));
    state.restart = null;
    render();
  };
  return h('div', {},
    all[0].isOlder
      ? h('p', {}, h('strong', {}, 'Another process answers at this address. '),
        'Each has figures and overrides of its own. To see them all, run “resilient dashboard”.')
      : h('p', {}, h('strong', {}, `${format.some(all.map(p => p.name || 'The program'), 2)} restarted at ${format.clock(all[0].restarted)}. `),
        'Circuits and figures began anew, so this may not be a recovery.', describeLost(all.flatMap(p => p.lost)),
        all[0].name && [' ', h('a', {href: linkTo({view: 'changes'})}, 'Repeat the changes')]),
    h('button', {onclick: dismiss}, 'Dismiss'));
}

export function notice() {
  const {text, failure, change, notes = [], missed = [], busy} = state.notice ?? {};
  if (!text && !failure && !change) return null;
  const tone = busy ? 'busy' : failure ? 'failed' : missed.length || change?.complete === false ? 'partial' : 'done';
  return h(`div.${tone}`, {},
    h('section', {},
      [failure, text, change?.title].map(line => line && h('p', {}, h('strong', {}, line))),
      change && reportOf(change), [...notes, ...missed].map(line => h('p', {}, line))),
    h('span.buttons', {}, change && changeButtons(change, true),
      h('button', {'data-key': 'dismiss', onclick: () => update({notice: null}), 'aria-label': 'Dismiss'}, '×')));
}
