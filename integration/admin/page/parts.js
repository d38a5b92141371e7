// What the overview and a command's page both show.
import {h} from './dom.js';
import * as format from './format.js';
import {meter} from './graph.js';
import {everyCommand, link, state} from './state.js';
import {describeKind, notes} from './stats.js';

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

export function permits(c) {
  if (!c.limit) return h('span.faint.limit', {title: 'The bulkhead is off'}, 'no limit');
  const limit = c.limit * (c.partitions || 1);
  const title = c.partitions > 0 && `Up to ${format.count(c.limit)} in each of ${format.plural(c.partitions, 'partition')}`;
  return [format.count(c.in_flight), h('span.faint.limit', {title}, ` / ${format.brief(limit)}`), meter(c.in_flight / limit)];
}

/** Says what each layer is doing just now. */
export function activityTags(c) {
  const chaosIdle = c.features.includes('chaos') && !c.recent?.ChaosInjected;
  return [
    notes(c).map(({tone, note, help}) => tag(tone, note, help)),
    chaosIdle && (state.status.allows_chaos ? tag('chaos', 'chaos on') : tag('info', 'chaos on, but not allowed')),
    c.adaptive && tag('info', `adaptive limit ${format.count(c.limit)}`),
  ];
}

export const figure = (label, value, note) => h('div.figure', {}, h('dt', {}, label), h('dd', {}, value), note && h('dd.note', {}, note));

const marks = {bad: 'failing', warn: 'degraded', good: 'healthy'};

function feedItem(e) {
  const {title, tone} = describeKind(e.kind);
  const repeats = e.repeats > 0 && (e.changes ? ` and ${format.count(e.repeats)} more` : `, ${format.plural(e.repeats, 'failed probe')}`);
  return h('li', {'data-key': `${e.time} ${e.kind} ${e.command}`},
    h(`span.mark.${marks[tone] ?? 'change'}`),
    h('strong', {}, title),
    h('time', {datetime: e.time, title: format.date(e.time)},
      format.secondsBetween(e.time, state.status.time) < 43200 ? format.clock(e.time) : format.ago(e.time, state.status.time)),
    e.command && h('p', {},
      h('a', {href: link({name: e.command})}, e.command === everyCommand ? 'all commands' : e.command),
      e.partition && [' · ', h('bdi', {}, e.partition)], repeats),
    e.changes?.map(c => h('p.code', {}, `${c.key} ${c.from} → ${c.to}`)),
    e.reason && h('p', {}, e.reason),
    e.error && h('p.code', {}, e.error));
}

export const feed = () => h('section.card.feed', {'aria-label': 'State changes', 'data-key': 'feed'},
  h('h2', {}, 'State changes'),
  state.feed && (state.feed.events.length ? h('ol', {}, state.feed.events.map(feedItem)) : h('p.empty', {}, 'No circuit or setting has changed.')));
