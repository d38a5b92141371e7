// The list of changes, and what is set for a scope.
import * as actions from './actions.js';
import {h} from './dom.js';
import * as format from './format.js';
import {actionButton, listing, loading, only, tag, timeOf, unreadable, viewHeading} from './parts.js';
import {steady} from './pointer.js';
import {find, held, sameScope, scopeName} from './scope.js';
import {link, linkTo, state} from './state.js';

export const reportOf = c => c.report?.map(line => h(`p.${line.tone}`, {}, format.ends(line.text, 400)));

/** Returns the buttons of a change. Those of the notice have the plain ids "undo" and "repeat". */
export function changeButtons(c, inNotice) {
  const button = (act, text) => {
    const id = inNotice ? act : `${act} ${c.id}`;
    return actionButton(`button.${act}`, {id, 'data-key': act, onclick: () => actions[act](c, id)}, text);
  };
  return [c.can_repeat && button('repeat', 'Repeat'), c.can_undo && button('undo', c.undone ? 'Undo again' : 'Undo')];
}

const signature = (verb, o) => h('p.faint', {}, `${verb} `, timeOf(o.time), ` by ${o.by}, through ${o.via}`);

const item = c => h('li', {},
  h('div', {},
    h('p', {}, h('strong', {}, c.title), ' ', h('span.faint.code', {}, c.id)),
    signature('Made', c), c.undone && signature('Undone', c.undone), reportOf(c),
    c.asked && c.processes.length > 0 && h('p.faint', {}, 'The processes were last asked at ', timeOf(c.asked))),
  h('div.buttons', {}, changeButtons(c)));

function list(changes, part) {
  const {since, missed = []} = part.value;
  return [
    missed.length > 0 && h('p.empty.problem', {}, `Changes may be missing from ${format.some(missed.map(miss => `${miss.process} (${format.ends(miss.error, 120)})`), 3)}.`),
    h('ol', {}, steady('changes', part.key, changes, c => c.id, item)),
    h('p.empty', {}, changes.length ? 'The list goes back to ' : 'No change has been made since ', timeOf(since), '.'),
  ];
}

export function changesView() {
  const part = state.parts.changes;
  return h('div.single', {'data-key': 'changes'},
    viewHeading('Changes'), unreadable('The changes', part),
    part?.value ? h('section.card.changes', {'aria-label': 'Changes', 'data-key': 'list'}, list(part.value.changes, part),
      part.value.more && !state.route.all && h('p.empty', {}, h('a', {href: linkTo({view: 'changes', all: true})}, 'Show older changes')))
      : !part?.failure && loading());
}

/** Lists the latest changes to the scope and to its group. */
export function scopeChanges() {
  const {changes: own, groupChanges} = state.parts;
  const all = [own, groupChanges].flatMap(part => part?.value?.changes ?? []).sort((a, b) => new Date(b.time) - new Date(a.time));
  return h('section.card.changes', {'aria-label': 'Changes', 'data-key': 'changes'},
    h('div.toolbar', {}, h('h2', {}, 'Changes'), h('a', {href: linkTo({view: 'changes'})}, 'All changes')),
    unreadable('The changes', own), own?.value && list(all.filter((c, i) => i < 3 || c.can_undo), own));
}

/** Lists the overrides and stored values of the scope, and of those around and within it. */
export function heldValues() {
  const most = 50;
  const all = held(state.settings);
  const keyOf = o => JSON.stringify([o.store, o.scope, o.key, o.value]);
  const cells = o => {
    const id = `remove ${keyOf(o)}`;
    const hidden = sameScope(o.scope, state.settings) && find(state.settings, o.key)?.value !== o.value;
    return [
      [h('p.code', {}, `${o.key} ${o.value}`),
        h('div.line', {}, h('a', {href: link(o.scope.name, o.scope.is_group)}, scopeName(o.scope)),
          tag(o.store ? 'info' : 'override', o.store ? `stored in ${o.store}` : 'override'), hidden && tag('warn', 'not in force'))],
      (!o.store || o.store === state.status.fleet.store) && actionButton('button.quiet', {id, onclick: () => actions.removeHeld(o, id)}, 'Remove'),
    ];
  };
  return all.length > 0 && listing('held', {title: 'Overrides and stored values', rows: all.slice(0, most), keyOf, cells, note: only('first', most, all.length)});
}
