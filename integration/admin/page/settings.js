// The editor knows no key: it shows what the server lists.
import {readOnly} from './access.js';
import * as actions from './actions.js';
import {byId, h} from './dom.js';
import * as format from './format.js';
import {actionButton, searchField, tag} from './parts.js';
import {differing, extent, isEvery, isStoring, siblings} from './scope.js';
import {render, state, update} from './state.js';

const idOf = s => `setting-${s.key}`;

function common(s) {
  return {
    id: idOf(s), disabled: readOnly(), 'aria-busy': state.saving.has(s.key), 'aria-invalid': state.refusals.has(s.key),
    'aria-describedby': state.refusals.has(s.key) ? `${idOf(s)}-problem` : `${idOf(s)}-help`,
  };
}

const useForAll = s => actions.set(s.key, s.value, {everywhere: true});

/** A switch whose commands disagree stands in the middle, and a press makes them agree with it. */
const toggle = s => h('button.switch', {
  ...common(s), type: 'button', role: s.differing ? 'checkbox' : 'switch', 'aria-checked': s.differing ? 'mixed' : s.value === 'true', 'aria-label': s.key,
  onclick: () => s.differing ? useForAll(s) : actions.set(s.key, String(s.value !== 'true')),
});

function draft(s, text) {
  state.refusals.delete(s.key);
  if (text === s.value && !state.saving.has(s.key)) state.drafts.delete(s.key);
  else state.drafts.set(s.key, {seen: s.value, ...state.drafts.get(s.key), text});
  render();
}

/** A value is sent only on Enter or Apply, so that a half-typed one never acts. */
function field(s) {
  const [drafted, saving] = [state.drafts.has(s.key), state.saving.has(s.key)];
  const attributes = {
    ...common(s), value: state.drafts.get(s.key)?.text ?? s.value, oninput: event => draft(s, event.target.value),
    onkeydown(event) {
      if (event.key === 'Escape' && drafted) {
        event.stopPropagation();
        draft(s, s.value);
      }
    },
  };
  return h('form', {
    onsubmit(event) {
      event.preventDefault();
      byId(idOf(s)).focus();
      if (drafted) actions.set(s.key, state.drafts.get(s.key).text);
    },
  },
  s.choices ? h('select', attributes, s.choices.map(choice => h('option', {}, choice)))
    : h('input', {...attributes, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false'}),
  drafted && h('button.primary', {'aria-label': `Apply ${s.key}`, 'aria-busy': saving}, saving ? 'Saving' : 'Apply'));
}

const origin = s => h('div.origin', {},
  tag(s.level.includes('override') ? 'override' : s.level === 'built-in' ? 'plain' : 'info', s.level),
  s.overridden && h('button.quiet', {
    disabled: readOnly(), 'aria-label': `Remove the value of ${s.key}`,
    onclick() {
      byId(idOf(s)).focus(); // this button is about to go
      actions.unset(s.key);
    },
  }, 'Remove'));

const refusal = s => state.refusals.has(s.key) && h('p.problem', {id: `${idOf(s)}-problem`, role: 'alert'}, state.refusals.get(s.key).text);

const help = s => h('span.help', {id: `${idOf(s)}-help`}, s.help);

/** Says whom else a change of the key reaches, and whom it does not. */
function reach(s) {
  const others = s.shared ? siblings(state.settings) : [];
  if (others.length) return h('p.reach', {}, `Also changes ${format.some(others, 5)}.`);
  const offer = s.type === 'switch' ? `Switch ${s.value === 'true' ? 'on' : 'off'} for all` : `Use ${s.value} for all`;
  return s.differing && h('p.reach.differs', {}, `Differs for ${differing(s)}. `,
    h('button.quiet', {disabled: readOnly(), onclick: () => useForAll(s)}, offer));
}

/** Shows the values of a key on which a fleet's processes disagree. */
const variants = s => s.variants && h('div.reach.differs', {}, s.variants.map(v => h('p', {},
  h('span.code', {}, v.value), ` (${v.level}) on ${format.some(v.processes, 3)}. `,
  h('button.quiet', {disabled: readOnly(), onclick: () => actions.set(s.key, v.value)}, 'Use on every process'))));

const setting = s => h('div.setting', {'data-key': s.key},
  h('div.about', {}, h('label', {for: idOf(s)}, s.key), help(s)),
  h('div.control', {}, s.type === 'switch' ? toggle(s) : field(s)),
  origin(s), reach(s), variants(s), refusal(s));

/** Says whether the program's code lets a feature act. */
function ability(name, power) {
  const tone = power?.value === 'true' && power.level !== 'built-in' ? 'warn' : 'info';
  if (name === 'chaos') return state.status.allows_chaos ? tag('chaos', 'allowed by this program') : tag(tone, 'not allowed by this program: it does nothing');
  return power?.lacks && tag(tone, `no effect: the code must ${power.lacks}`);
}

function section([name, all]) {
  const power = all.find(s => s.key === `${name}.enabled`);
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = all.filter(s => words.every(word => `${s.key} ${s.help}`.toLowerCase().includes(word)));
  if (!found.length) return null;
  const rest = found.filter(s => s !== power);
  if (!state.expanded.has(name) && rest.some(s => s.overridden || s.variants || s.differing && state.settings.is_group)) state.expanded.set(name, true);
  const open = rest.length > 0 && (words.length > 0 || state.expanded.get(name) === true);
  const unusual = rest.filter(s => s.level !== 'built-in').map(s => `${s.key.slice(name.length + 1)} ${s.value}`).join(', ');
  const differ = rest.filter(s => s.differing || s.variants).length;
  const expand = () => update({expanded: state.expanded.set(name, !open)});
  return h('section.feature', {'data-key': name},
    h('div.setting', {},
      h('div.about', {},
        h('h3', {}, rest.length ? h('button.disclose', {id: `section-${name}`, 'aria-expanded': open, onclick: expand}, name) : h('span', {}, name)),
        h('div.notes', {}, power && help(power), ability(name, power),
          !open && [unusual && h('span.code', {}, unusual), differ > 0 && tag('warn', format.plural(differ, 'key differs', 'keys differ'))])),
      power && [h('div.control', {}, toggle(power)), origin(power), reach(power), variants(power), refusal(power)]),
    open && h('div.keys', {'data-key': 'keys'}, rest.map(setting)));
}

function meaning(scope) {
  const beaten = isStoring() ? 'A stored value does not reach one that has a value in its code. ' : 'An override here wins over code and files, but not over a group’s or a command’s override. ';
  if (isEvery(scope)) return `These are the values of a command with no settings of its own. ${beaten}`;
  return scope.is_group && 'These are the group’s own values. A change here reaches every member that has no override of its own. ';
}

const kindOfChange = () => state.status.fleet.store && h('label', {},
  h('input', {id: 'temporary', type: 'checkbox', checked: state.temporary, onchange: event => update({temporary: event.target.checked})}),
  ` Make temporary overrides instead, as when ${state.status.fleet.store} is down`);

export function settingsEditor() {
  const {settings} = state.settings;
  const overrides = settings.filter(s => s.overridden).length;
  const sections = [...Map.groupBy(settings, s => s.key.split('.')[0])].map(section).filter(Boolean);
  return h('section.card.settings', {'aria-label': 'Settings', 'data-key': 'settings'},
    h('div.toolbar', {},
      h('h2', {}, 'Settings'),
      searchField('Find a setting', {value: state.search, oninput: event => update({search: event.target.value})}),
      overrides > 0 && actionButton('button', {id: 'unset-all', onclick: actions.unsetAll}, `Remove ${format.plural(overrides, 'override')}`)),
    h('p.scope', {}, readOnly() ? `Changes are off: ${state.access.reason}.` : [meaning(state.settings), h('strong', {}, extent()), kindOfChange()]),
    state.settings.missed && h('p.scope.problem', {}, `No answer from ${format.some(state.settings.missed.map(miss => miss.process), 3)}, which may have other values.`),
    sections.length ? sections : h('p.empty', {}, `No setting matches “${state.search}”.`));
}
