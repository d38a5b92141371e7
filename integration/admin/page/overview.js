import {h} from './dom.js';
import {feed} from './feed.js';
import {fleetNotes, spreadTags} from './fleet.js';
import * as format from './format.js';
import {seconds, sparkline, trafficChart} from './graph.js';
import {jobsNote} from './jobs.js';
import {activityTags, circuitState, errorShare, errorTone, figure, healthMark, inFlight, loading, searchField} from './parts.js';
import {hold, letGo, steady} from './pointer.js';
import {link, listIsCurrent, maxFilter, pageSize, refresh, replaceRoute, state, update} from './state.js';
import {story} from './trouble.js';

/** Moves among the filter and the rows, or opens the chosen row. From the filter that is the first. */
function act(key) {
  const stops = [...document.querySelectorAll('#filter, .commands a.name')];
  const at = stops.indexOf(document.activeElement);
  if (key === 'Enter') return stops[Math.max(at, 1)]?.click();
  hold();
  stops[at + (key === 'ArrowDown' ? 1 : -1)]?.focus();
}

/** A key that comes before the list it is meant for waits for that list. */
function onKey(event) {
  if (!['ArrowDown', 'ArrowUp', 'Enter'].includes(event.key) || !event.target.matches('#filter, a.name')) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (listIsCurrent()) act(event.key);
  else state.pending.push(() => act(event.key));
}

function show(changes) {
  letGo();
  replaceRoute({name: '', group: false, ...changes});
  update({missing: '', chosen: '', pending: []});
  refresh();
}

function row(c) {
  const cell = (spec, label, ...content) => h(`td.${spec}`, {'data-label': label}, content);
  const latency = percentile => cell(`number.${percentile}${c.latency ? '' : '.faint'}`, percentile, format.duration(c.latency?.[`${percentile}_ms`]));
  const [href, now] = [link(c.name), state.list.time];
  return h(`tr.${c.health}`, {
    onclick(event) {
      if (!event.target.closest('a') && getSelection().isCollapsed) location.assign(href);
    },
  },
  h('th.who', {scope: 'row'},
    healthMark(c.health),
    h('div.line', {},
      h('a.name', {href, onfocus() { state.chosen = c.name; }}, c.name),
      c.group !== c.name && h('span.faint.group', {}, 'in ', h('bdi', {}, c.group)), spreadTags(c), activityTags(c, now))),
  cell('circuit', '', circuitState(c)),
  cell('traffic', '', sparkline(c.history)),
  cell(`number${c.rate ? '' : '.faint'}`, 'Calls/s', format.rate(c.rate)),
  cell('number', 'Errors', errorShare(c)),
  latency('p50'), latency('p99'),
  cell('number.in-flight', 'In flight', inFlight(c)),
  cell(`number${c.cache_hit_rate === undefined ? '.faint' : ''}`, 'Cache hits', format.percent(c.cache_hit_rate)),
  h('td.trouble', {}, story(c, now)));
}

function whyEmpty({summary, fleet}, filter) {
  if (summary.commands) return `No command or group matches “${filter}”.`;
  return fleet.processes.every(p => p.error) ? 'No process answers, so nothing is known of any command.' : 'The program has made no commands yet.';
}

function table({list, status}) {
  if (!list?.commands.length) return listIsCurrent() ? h('p.empty', {}, whyEmpty(status, list.filter)) : loading();
  const heading = (spec, text, title) => h(`th.${spec}`, {scope: 'col', title}, text);
  return h('table', {},
    h('thead', {}, h('tr', {},
      heading('who', 'Command'), heading('circuit', 'Circuit'), heading('traffic', `Last ${format.span(seconds(list.summary.history))}`),
      heading('number', 'Calls/s'), heading('number', 'Errors', 'Calls that failed, were given up, or were answered by a fallback or stale entry'),
      heading('number.p50', 'p50'), heading('number.p99', 'p99'),
      heading('number.in-flight', 'In flight'), heading('number', 'Cache hits'))),
    h('tbody', {inert: !listIsCurrent()}, steady('commands', `${list.page} ${list.filter}`, list.commands, c => c.name, row)));
}

function pager({matched, page, order}) {
  if (page < 0) return null;
  if (matched <= pageSize) return h('span.faint.pager', {}, `${format.plural(matched, 'command')}, worst first`);
  const turn = (text, to) => {
    const possible = to >= 0 && to * pageSize < matched;
    return h('button', {'aria-disabled': !possible, onclick: () => possible && show({page: to})}, text);
  };
  const range = `${format.count(page * pageSize + 1)}–${format.count(Math.min(matched, (page + 1) * pageSize))}`;
  return h('nav.pager', {'aria-label': 'Pages'},
    h('span.faint', {}, `${range} of ${format.count(matched)}, worst first`, order && ` as of ${format.clock(order.time)}`),
    turn('Previous', page - 1), turn('Next', page + 1));
}

function totals(summary) {
  const tally = (health, label, tone) => figure([h(`span.mark.${health}`), label], h(`span.${summary.health[health] ? tone : 'faint'}`, {}, format.count(summary.health[health])));
  return h('section.card.totals', {'aria-label': 'All commands', 'data-key': 'totals'},
    h('dl', {},
      tally('failing', 'Failing', 'bad'), tally('degraded', 'Degraded', 'poor'), tally('healthy', 'Healthy', 'some'), tally('idle', 'Idle', 'some'),
      figure('Calls/s', format.rate(summary.rate)),
      figure('Errors', h(`span.${errorTone(summary.error_rate)}`, {}, format.percent(summary.error_rate)))),
    trafficChart(summary.history));
}

function unknownName() {
  const nearest = state.missing.match(/did you mean "([^"\\]*)"\?$/)?.[1];
  return h('p.empty.missing', {role: 'alert', 'data-key': 'missing'},
    `There is no ${state.route.group ? 'group' : 'command or group'} named “${format.ends(state.route.name, 100)}”. `,
    nearest && ['Did you mean ', h('a', {href: link(nearest)}, nearest), '?']);
}

export const overview = () => h('div.overview', {'data-key': 'overview'},
  h('h1.unseen', {}, 'Commands'),
  // These come together, so that none is drawn where another will push it away.
  h('div.summaries', {}, state.list?.summary?.history && [fleetNotes(state.status.fleet), totals(state.list.summary), state.status.has_jobs && jobsNote()]),
  h('section.card.commands', {'aria-label': 'Commands', 'data-key': 'commands', onkeydown: onKey},
    state.missing && unknownName(),
    h('div.toolbar', {},
      searchField('Filter by name or group', {maxlength: maxFilter, value: state.route.filter, oninput: event => show({filter: event.target.value, page: 0})}),
      state.list && pager(state.list)),
    table(state)),
  feed());
