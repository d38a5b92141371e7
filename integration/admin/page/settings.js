// The editor knows no key: it shows what the server lists.
import * as actions from './actions.js';
import {byId, h} from './dom.js';
import * as format from './format.js';
import {tag} from './parts.js';
import {everyCommand, render, state, update} from './state.js';

const idOf = s => `setting-${s.key}`;

function common(s) {
  return {
    id: idOf(s), disabled: actions.readOnly(), 'aria-invalid': state.refusals.has(s.key),
    'aria-describedby': state.refusals.has(s.key) ? `${idOf(s)}-problem` : `${idOf(s)}-help`,
  };
}

const toggle = s => h('button.switch', {
  ...common(s), type: 'button', role: 'switch', 'aria-checked': s.value === 'true', 'aria-label': s.key,
  onclick: () => actions.set(s.key, String(s.value !== 'true')),
});

function draft(s, text) {
  state.refusals.delete(s.key);
  if (text === s.value) state.drafts.delete(s.key);
  else state.drafts.set(s.key, text);
  render();
}

/** A value is sent only on Enter or Apply, so that a half-typed one never acts. */
function field(s) {
  const drafted = state.drafts.has(s.key);
  const attributes = {
    ...common(s), value: state.drafts.get(s.key) ?? s.value, oninput: event => draft(s, event.target.value),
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
      if (drafted) actions.set(s.key, state.drafts.get(s.key));
    },
  },
  s.choices ? h('select', attributes, s.choices.map(choice => h('option', {}, choice)))
    : h('input', {...attributes, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false'}),
  drafted && h('button.primary', {'aria-label': `Apply ${s.key}`}, 'Apply'));
}

const origin = s => h('div.origin', {},
  tag(s.level.includes('override') ? 'override' : s.level === 'built-in' ? 'plain' : 'info', s.level, 'The level that set it'),
  s.overridden && h('button.quiet', {
    disabled: actions.readOnly(), 'aria-label': `Remove the override of ${s.key}`,
    onclick() {
      byId(idOf(s)).focus(); // this button is about to go
      actions.unset(s.key);
    },
  }, 'Remove'));

const refusal = s => state.refusals.has(s.key) && h('p.problem', {id: `${idOf(s)}-problem`, role: 'alert'}, state.refusals.get(s.key));

function help(s) {
  const {name, group} = state.settings;
  return h('span.help', {id: `${idOf(s)}-help`}, s.help, s.shared && group && group !== name && [' Shared by ', h('bdi', {}, group), '.']);
}

const setting = s => h('div.setting', {'data-key': s.key},
  h('div.about', {}, h('label', {for: idOf(s)}, s.key), help(s)),
  h('div.control', {}, s.type === 'switch' ? toggle(s) : field(s)),
  origin(s), refusal(s));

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
  if (!state.expanded.has(name) && rest.some(s => s.overridden)) state.expanded.set(name, true);
  const open = rest.length > 0 && (words.length > 0 || state.expanded.get(name) === true);
  const unusual = rest.filter(s => s.level !== 'built-in').map(s => `${s.key.slice(name.length + 1)} ${s.value}`).join(', ');
  const expand = () => update({expanded: state.expanded.set(name, !open)});
  return h('section.feature', {'data-key': name},
    h('div.setting', {},
      h('div.about', {},
        h('h3', {}, rest.length ? h('button.disclose', {id: `section-${name}`, 'aria-expanded': open, onclick: expand}, name) : h('span', {}, name)),
        h('div.notes', {}, power && help(power), ability(name, power), !open && unusual && h('span.code', {}, unusual))),
      power && [h('div.control', {}, toggle(power)), origin(power), refusal(power)]),
    open && h('div.keys', {'data-key': 'keys'}, rest.map(setting)));
}

export function settingsEditor() {
  const {name, settings} = state.settings;
  const overrides = settings.filter(s => s.overridden).length;
  const sections = [...Map.groupBy(settings, s => s.key.split('.')[0])].map(section).filter(Boolean);
  const scope = name === everyCommand ? 'An override here wins over code and files, for every command with none of its own. ' : '';
  return h('section.card.settings', {'aria-label': 'Settings', 'data-key': 'settings'},
    h('div.toolbar', {},
      h('h2', {}, 'Settings'),
      h('input', {
        id: 'filter', type: 'search', placeholder: 'Find a setting  ( / )', 'aria-label': 'Find a setting', autocomplete: 'off', autocapitalize: 'off',
        value: state.search, oninput: event => update({search: event.target.value}),
      }),
      overrides > 0 && h('button', {id: 'unset-all', disabled: actions.readOnly(), onclick: actions.unsetAll}, `Remove ${format.plural(overrides, 'override')}`)),
    h('p.scope', {}, actions.readOnly() ? `Changes are off: ${state.access.reason}.` : `${scope}Changes act at once, in this process only, until it restarts.`),
    sections.length ? sections : h('p.empty', {}, `No setting matches “${state.search}”.`));
}
