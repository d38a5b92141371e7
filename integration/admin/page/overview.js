import {h} from './dom.js';
import * as format from './format.js';
import {seconds, sparkline, trafficChart} from './graph.js';
import {activityTags, circuitState, errorTone, feed, figure, healthMark, permits} from './parts.js';
import {link, pageSize, replaceRoute, state} from './state.js';

// Rows keep their places for a moment after the pointer moves over them, so
// that a click lands on the one that was aimed at.
let heldUntil = 0;
let places = new Map();

function inOrder(commands) {
  if (Date.now() < heldUntil && commands.every(c => places.has(c.name))) {
    return commands.toSorted((a, b) => places.get(a.name) - places.get(b.name));
  }
  places = new Map(commands.map((c, i) => [c.name, i]));
  return commands;
}

function moveFocus(event) {
  const move = {ArrowDown: 1, ArrowUp: -1}[event.key];
  if (!move) return;
  event.preventDefault();
  const stops = [...document.querySelectorAll('#filter, .commands a.name')];
  stops[stops.indexOf(event.target) + move]?.focus();
}

function row(c) {
  const cell = (spec, label, ...content) => h(`td.${spec}`, {'data-label': label}, content);
  const latency = percentile => cell(`number.${percentile}${c.latency ? '' : '.faint'}`, percentile, format.duration(c.latency?.[`${percentile}_ms`]));
  const troubled = c.health === 'failing' || c.health === 'degraded';
  const error = troubled && c.last_error && format.secondsBetween(c.last_error.time, state.status.time) < 600 && c.last_error.error;
  const href = link({name: c.name});
  return h(`tr.${c.health}`, {
    'data-key': c.name,
    onclick(event) {
      if (!event.target.closest('a') && getSelection().isCollapsed) location.assign(href);
    },
  },
  h('th.who', {scope: 'row'},
    healthMark(c.health),
    h('div.line', {}, h('a.name', {href}, c.name), c.group !== c.name && h('span.faint.group', {}, 'in ', h('bdi', {}, c.group)), activityTags(c)),
    error && h('p.error', {title: error}, error)),
  cell('circuit', '', circuitState(c)),
  cell('traffic', '', sparkline(c.history)),
  cell(`number${c.rate ? '' : '.faint'}`, 'Calls/s', format.rate(c.rate)),
  cell(`number.${errorTone(c.error_rate)}`, 'Errors', c.rate ? format.percent(c.error_rate) : format.none),
  latency('p50'), latency('p99'),
  cell('number.permits', 'Permits', permits(c)),
  cell(`number${c.cache_hit_rate === undefined ? '.faint' : ''}`, 'Cache', format.percent(c.cache_hit_rate)));
}

function table({commands, summary}) {
  if (!commands) return h('p.empty', {}, 'Loading…');
  if (!commands.length) {
    return h('p.empty', {}, summary.commands ? `No command or group matches “${state.route.filter}”.` : 'The program has made no commands yet.');
  }
  const heading = (spec, text, title) => h(`th.${spec}`, {scope: 'col', title}, text);
  return h('table', {},
    h('thead', {}, h('tr', {},
      heading('who', 'Command'), heading('circuit', 'Circuit'), heading('traffic', `Last ${format.span(seconds(summary.history))}`),
      heading('number', 'Calls/s'), heading('number', 'Errors', 'Calls that failed, or that a fallback or stale entry answered'),
      heading('number.p50', 'p50'), heading('number.p99', 'p99'),
      heading('number.permits', 'Permits', 'In use, and the limit in force'), heading('number', 'Cache', 'Hit rate'))),
    h('tbody', {onpointermove() { heldUntil = Date.now() + 1500; }}, inOrder(commands).map(row)));
}

function pager({matched}) {
  const {page} = state.route;
  if (matched === undefined) return null;
  if (matched <= pageSize) return h('span.faint.pager', {}, `${format.plural(matched, 'command')}, worst first`);
  const turn = (text, to) => {
    const possible = to >= 0 && to * pageSize < matched;
    return h('button', {'aria-disabled': !possible, onclick: () => possible && replaceRoute({page: to})}, text);
  };
  return h('nav.pager', {'aria-label': 'Pages'},
    h('span.faint', {}, `${format.count(page * pageSize + 1)}–${format.count(Math.min(matched, (page + 1) * pageSize))} of ${format.count(matched)}, worst first`),
    turn('Previous', page - 1), turn('Next', page + 1));
}

function totals({summary}) {
  const tally = (health, label, tone) => figure([h(`span.mark.${health}`), label], h(`span.${summary.health[health] ? tone : 'faint'}`, {}, format.count(summary.health[health])));
  return h('section.card.totals', {'aria-label': 'All commands'},
    h('dl', {},
      tally('failing', 'Failing', 'bad'), tally('degraded', 'Degraded', 'poor'), tally('healthy', 'Healthy', 'some'), tally('idle', 'Idle', 'some'),
      figure('Calls/s', format.rate(summary.rate)),
      figure('Errors', h(`span.${errorTone(summary.error_rate)}`, {}, format.percent(summary.error_rate)))),
    trafficChart(summary.history));
}

export const overview = () => h('div.overview', {'data-key': 'overview'},
  h('h1.unseen', {}, 'Commands'),
  totals(state.status),
  h('section.card.commands', {'aria-label': 'Commands', onkeydown: moveFocus},
    h('div.toolbar', {},
      h('input', {
        id: 'filter', type: 'search', placeholder: 'Filter by name or group  ( / )', 'aria-label': 'Filter by name or group',
        maxlength: 128, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', value: state.route.filter,
        oninput(event) {
          Object.assign(state.route, {filter: event.target.value, page: 0});
          replaceRoute({});
        },
      }),
      pager(state.status)),
    state.problem ? h('p.empty', {role: 'alert'}, state.problem) : table(state.status)),
  feed());
