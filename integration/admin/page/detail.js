// The page of one command, of a group, or of every command.
import * as actions from './actions.js';
import {h} from './dom.js';
import * as format from './format.js';
import {latencyChart, trafficChart} from './graph.js';
import {activityTags, circuitState, circuitTag, errorTone, feed, figure, healthMark, permits} from './parts.js';
import {settingsEditor} from './settings.js';
import {everyCommand, link, state} from './state.js';
import {details, partitionDetails} from './stats.js';

function circuitButtons() {
  const forced = actions.forcedOpen();
  return h('div.buttons', {},
    h(forced ? 'button.primary' : 'button.danger', {id: 'force', disabled: actions.readOnly(), onclick: forced ? actions.release : actions.forceOpen},
      forced ? 'Release circuit' : 'Force open'),
    h('button', {id: 'reset', disabled: actions.readOnly() || forced, onclick: actions.reset, title: 'Close the circuit and empty its window'}, 'Reset circuit'));
}

function heading({name}, d) {
  const all = name === everyCommand;
  return h('div.heading', {},
    h('a.back', {href: link({name: ''})}, '← Overview'),
    h('div.line', {},
      d && healthMark(d.health),
      h('h1', {id: 'title', tabindex: -1}, all ? 'Settings for all commands' : name),
      d && [d.group !== name && h('span.faint', {}, 'in ', h('a', {href: link({name: d.group})}, d.group), ','), h('span.faint', {}, 'circuit ', circuitState(d)), activityTags(d)],
      !d && !all && state.settings && h('span.faint', {}, 'a group')),
    !all && state.settings && circuitButtons());
}

function vitals(d) {
  const waiting = `${format.count(d.queued)} queued${d.adaptive ? ', adaptive' : ''}`;
  const error = d.last_error;
  const {numbers = [], sentences = []} = Object.groupBy(details(d), stat => stat.unit === 'text' ? 'sentences' : 'numbers');
  return h('section.card.vitals', {'aria-label': 'Now', 'data-key': 'vitals'},
    h('dl', {},
      figure('Calls/s', format.rate(d.rate), `${format.count(d.calls)} in all`),
      figure('Errors', h(`span.${errorTone(d.error_rate)}`, {}, d.rate ? format.percent(d.error_rate) : format.none), 'failed or fell back'),
      ['p50', 'p90', 'p99'].map(p => figure(p, format.duration(d.latency?.[`${p}_ms`]))),
      figure('Permits', permits(d), waiting),
      figure('Cache hits', format.percent(d.cache_hit_rate)),
      numbers.map(stat => figure(h('span', {title: stat.help}, stat.title), stat.shown))),
    sentences.map(stat => h('p.reason', {title: stat.help}, h('span.faint', {}, `${stat.title}: `), stat.shown)),
    error && h('div.last-error', {},
      h('span.faint', {}, `Last error, ${format.ago(error.time, d.time)}`, error.partition && [', in ', h('bdi', {}, error.partition)]),
      h('p.code', {}, error.error)),
    h('div.charts', {}, trafficChart(d.history), latencyChart(d.history)));
}

function listing(key, title, headings, rows, note) {
  return h(`section.card.listing.${key}`, {'aria-label': title, 'data-key': key},
    h('h2', {}, title),
    h('table', {},
      h('thead', {}, h('tr', {}, headings.map(text => h('th', {scope: 'col'}, text)))),
      h('tbody', {}, rows.map(([first, ...cells]) => h('tr', {}, h('th', {scope: 'row'}, first), cells.map(cell => h('td', {}, cell)))))),
    note && h('p.empty', {}, note));
}

const partitions = d => listing('partitions', 'Partitions', ['Worst first', 'Circuit', 'Failures', 'Permits'],
  d.worst_partitions.map(p => [
    [p.name, partitionDetails(p)], p.shedding > 0 ? circuitState(p) : circuitTag(p.circuit), `${format.count(p.failures)} / ${format.count(p.calls)}`,
    p.limit ? `${p.in_flight} / ${p.limit}` : format.none,
  ]),
  d.partitions > d.worst_partitions.length && `The worst ${d.worst_partitions.length} of ${format.count(d.partitions)}.`);

const activity = d => listing('activity', 'Activity', ['Event', 'Per second', 'In all'],
  Object.entries(d.totals).map(([kind, total]) => [format.words(kind), d.recent?.[kind] ? format.rate(d.recent[kind]) : format.none, format.count(total)]));

export function detail() {
  const d = state.detail;
  return h('div.detail', {'data-key': `detail ${state.route.name}`},
    heading(state.route, d),
    state.problem && h('p.card.empty', {role: 'alert'}, state.problem),
    d && vitals(d),
    state.settings && [
      settingsEditor(),
      h('div.side', {'data-key': 'side'}, d?.partitions > 0 && partitions(d), d && Object.keys(d.totals).length > 0 && activity(d), feed()),
    ]);
}
