// What the overview and a command's page both show.
import {readOnly} from './access.js';
import {h} from './dom.js';
import * as format from './format.js';
import {meter} from './graph.js';
import {link, state} from './state.js';
import {notes} from './stats.js';

export const tag = (tone, text, title) => h(`span.tag.${tone}`, {title}, text);

export const healthMark = health => h(`span.mark.${health}`, {role: 'img', 'aria-label': health, title: health});

export const circuitTag = circuit => tag({closed: 'plain', 'half-open': 'warn', open: 'alarm'}[circuit], circuit);

export function circuitState(c) {
  if (c.circuit_mode === 'force_open') return tag('alarm', 'forced open');
  if (c.circuit_mode === 'off') return tag('plain', 'off');
  if (c.circuit_mode === 'observe') return tag(c.circuit === 'closed' ? 'plain' : 'warn', `${c.circuit}, observing`, 'It rejects nothing');
  if (c.unhealthy_partitions) return tag('warn', `${c.unhealthy_partitions} of ${c.partitions} unhealthy`, 'Partitions that are not closed, or are shedding');
  if (c.shedding > 0) return tag('warn', `shedding ${format.percent(c.shedding)}`);
  return circuitTag(c.circuit);
}

export const errorTone = share => share >= 0.25 ? 'bad' : share >= 0.01 ? 'poor' : share > 0 ? 'some' : 'faint';

/** Shows the share of errors, in red only if they reach many callers. */
export function errorShare(c) {
  const tone = errorTone(c.health === 'failing' ? c.error_rate : Math.min(c.error_rate, 0.01));
  return h(`span.${tone}`, {}, c.rate || c.last_call ? format.percent(c.error_rate) : format.none);
}

export function permits(c) {
  if (!c.limit) return h('span.faint.limit', {title: 'The bulkhead is off'}, 'no limit');
  const limit = c.limit * (c.partitions || 1);
  const title = c.partitions > 0 && `Up to ${format.count(c.limit)} in each of ${format.plural(c.partitions, 'partition')}`;
  return [format.count(c.in_flight), h('span.faint.limit', {title}, ` / ${format.brief(limit)}`), meter(c.in_flight / limit)];
}

/** Says what each layer is doing just now. */
export function activityTags(c, now) {
  const chaosIdle = c.features.includes('chaos') && !c.recent?.ChaosInjected;
  return [
    notes(c).map(({tone, note, help}) => tag(tone, note, help)),
    chaosIdle && (state.status.allows_chaos ? tag('chaos', 'chaos on') : tag('info', 'chaos on, but not allowed')),
    c.last_call && tag('info', `last call ${format.ago(c.last_call, now)}`),
    c.adaptive && tag('info', `adaptive limit ${format.count(c.limit)}`),
  ];
}

export const figure = (label, value, note) => h('div.figure', {}, h('dt', {}, label), h('dd', {}, value), note && h('dd.note', {}, note));

/** A button that makes a change. It keeps the focus while that is under way. */
export const actionButton = (spec, attributes, text) =>
  h(spec, {disabled: readOnly(), 'aria-busy': state.saving.has(attributes.id), ...attributes}, text);

/** A card with a table, whose first column names its rows. */
export const listing = (key, title, headings, rows, note) => h(`section.card.listing.${key}`, {'aria-label': title, 'data-key': key},
  h('h2', {}, title),
  h('table', {},
    h('thead', {}, h('tr', {}, headings.map(text => h('th', {scope: 'col'}, text)))),
    h('tbody', {}, rows.map(([first, ...cells]) => h('tr', {},
      h('th', {scope: 'row'}, first), cells.map((cell, i) => h('td', {'data-label': headings[i + 1]}, cell)))))),
  note && h('p.empty', {}, note));

export const backLink = () => h('a.back', {href: link('')}, '← Overview');

export const viewHeading = title => h('div.heading', {}, backLink(), h('h1', {id: 'title', tabindex: -1}, title));
