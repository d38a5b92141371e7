import {h} from './dom.js';
import * as format from './format.js';
import {timeOf} from './parts.js';
import {everyCommand, isFleet, link, state} from './state.js';
import {describeKind} from './stats.js';

const marks = {bad: 'failing', warn: 'degraded', good: 'healthy'};
const processTones = {ProcessUnreachable: 'bad', ProcessRestarted: 'warn', ProcessReachable: 'good'};

/** Says what was folded into an event. */
function folded(e) {
  if (e.changes) return e.repeats > 0 && ` and ${format.count(e.repeats)} more`;
  const repeat = e.kind === 'CircuitOpened' ? 'failed probe' : 'repeat';
  return [
    e.continued && 'open since earlier',
    e.repeats > 0 && format.plural(e.repeats, repeat),
    e.flaps > 0 && `ended and came back ${format.plural(e.flaps, 'time')}`,
    e.latest && `last at ${format.moment(e.latest, state.status.time)}`,
  ].filter(Boolean).map(text => `, ${text}`);
}

function where(processes) {
  const all = state.status.fleet.processes.length;
  return processes.length > 2 ? `${processes.length >= all ? 'all ' : ''}${processes.length} processes` : format.some(processes, 2);
}

function item(e) {
  const {title, tone = processTones[e.kind]} = describeKind(e.kind);
  return h('li', {'data-key': `${e.time} ${e.kind} ${e.command}`},
    h(`span.mark.${marks[tone] ?? 'change'}`), h('strong', {}, title), timeOf(e.time),
    e.command && h('p', {},
      h('a', {href: link(e.command)}, e.command === everyCommand ? 'all commands' : e.command),
      e.partition && [' · ', h('bdi', {}, e.partition)], folded(e)),
    e.processes && h('p', {title: e.processes.join(', ')}, e.command && 'on ', where(e.processes)),
    e.changes?.map(c => h('p.code', {}, `${c.key} ${c.from} → ${c.to}`)),
    e.reason && h('p', {}, e.reason),
    e.error && h('p.code', {}, e.error));
}

const start = at => h('li', {'data-key': 'start'}, h('span.mark.idle'), h('strong', {}, 'Program started'), timeOf(at));

/** Lists what still lasts, whole groups first, and then the rest, newest first. */
export function feed() {
  const {lasting = [], over = []} = Object.groupBy(state.feed?.events ?? [], e => e.ongoing ? 'lasting' : 'over');
  lasting.sort((a, b) => Boolean(a.partition) - Boolean(b.partition));
  return h('section.card.feed', {'aria-label': 'State changes', 'data-key': 'feed', tabindex: 0},
    lasting.length > 0 && [h('h2', {}, 'Going on now'), h('ol.lasting', {'data-key': 'lasting'}, lasting.map(item))],
    h('h2', {}, 'State changes'),
    state.feed && h('ol', {}, over.map(item), !isFleet() && start(state.status.started)));
}
