// What the overview and a command's page both show.
import {readOnly} from './access.js';
import {h} from './dom.js';
import * as format from './format.js';
import {meter} from './graph.js';
import {steady} from './pointer.js';
import {link, state} from './state.js';
import {inFlightKey, limitKey, notes, sheddingKey} from './stats.js';

export const tag = (tone, text) => h(`span.tag.${tone}`, {}, text);

export const healthMark = health => h(`span.mark.${health}`, {role: 'img', 'aria-label': health, title: health});

export const circuitTag = circuit => tag({closed: 'plain', 'half-open': 'warn', open: 'alarm'}[circuit], circuit);

export function circuitState(c) {
  const shedding = c.stats[sheddingKey]?.value;
  if (c.circuit_mode === 'force_open') return tag('alarm', 'forced open');
  if (c.circuit_mode === 'off') return tag('plain', 'off');
  if (c.circuit_mode === 'observe') return tag(c.circuit === 'closed' ? 'plain' : 'warn', `${c.circuit}, rejecting nothing`);
  if (c.stats['partitions.unhealthy']) return tag('warn', c.stats['partitions.unhealthy'].text);
  return shedding > 0 ? tag('warn', `shedding ${format.percent(shedding)}`) : circuitTag(c.circuit);
}

export const errorTone = share => share >= 0.25 ? 'bad' : share >= 0.01 ? 'poor' : share > 0 ? 'some' : 'faint';

/** Shows the share of errors, in red only if they reach many callers. */
export function errorShare(c) {
  const tone = errorTone(c.health === 'failing' ? c.error_rate : Math.min(c.error_rate, 0.01));
  return h(`span.${tone}`, {}, c.rate || c.last_call ? format.percent(c.error_rate) : format.none);
}

/** Shows the runs in flight, and the limit while one applies. That is of one process and partition, so with several it says so. */
export function inFlight({stats, spread}) {
  const [runs, limit] = [stats[inFlightKey]?.value ?? 0, stats[limitKey]];
  const count = h(runs ? 'span' : 'span.faint', {}, format.count(runs));
  if (!limit) return count;
  const several = spread || stats['partitions.all'];
  const extent = several ? limit.partition ? ' in one partition' : limit.process ? ' in one process' : ' each' : runs > limit.value && ', once earlier runs end';
  return [count, h('span.faint.limit', {}, ` limit ${format.brief(limit.value)}`, extent), !several && meter(runs / limit.value)];
}

/** Says what each layer is doing just now. */
export function activityTags(c, now) {
  const chaosIdle = c.features.includes('chaos') && !c.recent?.ChaosInjected;
  return [
    notes(c).filter(({key}) => key !== 'partitions.unhealthy').map(({tone, note}) => tag(tone, note)),
    chaosIdle && (state.status.allows_chaos ? tag('chaos', 'chaos on') : tag('info', 'chaos on, but not allowed')),
    c.last_call && tag('info', `last call ${format.ago(c.last_call, now)}`),
  ];
}

export const figure = (label, value, note) => h('div.figure', {}, h('dt', {}, label), h('dd', {}, value), note && h('dd.note', {}, note));

/** A button that makes a change. It keeps the focus while that is under way. */
export const actionButton = (spec, attributes, text) =>
  h(spec, {disabled: readOnly(), 'aria-busy': state.saving.has(attributes.id), ...attributes}, text);

/**
 * A card with a table. cells returns those of a row, of which the first names it.
 * view says what the rows are of, if the same card can list several things.
 */
export function listing(spec, {title, tools, headings = [], rows, view = title, keyOf = row => row.name, cells, note}) {
  const draw = row => h('tr', {}, cells(row).map((cell, i) => i ? h('td', {'data-label': headings[i]}, cell) : h('th', {scope: 'row'}, cell)));
  return h(`section.card.listing.${spec}`, {'aria-label': title, 'data-key': spec},
    h('div.toolbar', {}, h('h2', {}, title), tools),
    h('table', {},
      headings.length > 0 && h('thead', {}, h('tr', {}, headings.map(text => h('th', {scope: 'col'}, text)))),
      h('tbody', {}, steady(spec, view, rows, keyOf, draw))),
    note && h('p.empty', {}, note));
}

/** The field that the key "/" goes to. */
export const searchField = (label, attributes) => h('input', {
  id: 'filter', type: 'search', placeholder: `${label}  ( / )`, 'aria-label': label, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes,
});

export const loading = () => h('p.empty', {}, 'Loading…');

/** Says that a list has only so many of all. */
export const only = (which, n, all) => all > n && `The ${which} ${n} of ${format.count(all)}.`;

export const backLink = () => h('a.back', {href: link('')}, '← Overview');

export const viewHeading = (title, tools) => h('div.heading', {}, backLink(), h('h1', {id: 'title', tabindex: -1}, title), tools);

export const timeOf = time => h('time', {datetime: time, title: format.date(time)}, format.moment(time, state.status?.time));

/** Says why a part of the page is missing or old. */
export const unreadable = (what, part) => part?.failure && h('p.problem', {role: 'alert'},
  `${what} cannot be read: ${format.ends(part.failure, 300)}.`, part.value && ` What you see is from ${format.clock(part.value.time ?? part.at)}.`);
