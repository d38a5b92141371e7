// The page of one command, of a group, or of every command.
import {readOnly} from './access.js';
import * as actions from './actions.js';
import {h} from './dom.js';
import {feed} from './feed.js';
import {commandProcesses, spreadTags} from './fleet.js';
import * as format from './format.js';
import {latencyChart, trafficChart} from './graph.js';
import {actionButton, activityTags, backLink, circuitState, circuitTag, errorShare, figure, healthMark, listing, permits, tag} from './parts.js';
import {isEvery, siblings} from './scope.js';
import {settingsEditor} from './settings.js';
import {link, state} from './state.js';
import {details, partitionDetails} from './stats.js';
import {errorLine, troubleLine} from './trouble.js';

function buttons(settings) {
  if (isEvery(settings)) return actionButton('button.danger', {id: 'stop-retries', onclick: actions.stopRetries}, 'Stop all retries');
  const forced = actions.forcedOpen();
  const some = actions.forcedOnSome();
  return [
    some > 0 && actionButton('button.primary', {id: 'release-some', onclick: actions.releaseSome}, `Release on ${format.plural(some, 'process', 'processes')}`),
    forced ? actionButton('button.primary', {id: 'force', onclick: actions.release}, 'Release circuit')
      : actionButton('button.danger', {id: 'force', onclick: actions.forceOpen}, 'Force open'),
    actionButton('button', {id: 'reset', disabled: readOnly() || forced, onclick: actions.reset, title: 'Close the circuit and empty its window'}, 'Reset circuit'),
  ];
}

function heading({route, settings, detail: d}) {
  const inGroup = d && (d.group !== d.name || siblings(settings).length > 0);
  return h('div.heading', {},
    backLink(),
    h('div.line', {},
      d && healthMark(d.health),
      h('h1', {id: 'title', tabindex: -1}, isEvery(route) ? 'Settings for all commands' : route.name),
      inGroup && h('span.faint', {}, 'in ', h('a', {href: link(d.group, true)}, d.group), ','),
      d && [h('span.faint', {}, 'circuit ', circuitState(d)), spreadTags(d), activityTags(d, d.time)],
      settings?.is_group && [h('span.faint', {}, `a group of ${format.plural(settings.members.length, 'command')}`), actions.forcedOpen() && tag('alarm', 'forced open')]),
    settings && h('div.buttons', {}, buttons(settings)));
}

function lastError(d) {
  const title = d.trouble && !d.trouble.error ? 'An earlier error, not part of this trouble' : 'Last error';
  return h('div.last-error', {}, h('span.faint', {}, title), errorLine(d.trouble?.error ?? d.last_error, d.time));
}

function vitals(d) {
  const waiting = `${format.count(d.queued)} queued${d.adaptive ? ', adaptive' : ''}`;
  const {numbers = [], sentences = []} = Object.groupBy(details(d), stat => stat.unit === 'text' ? 'sentences' : 'numbers');
  return h('section.card.vitals', {'aria-label': 'Now', 'data-key': 'vitals'},
    troubleLine(d, d.time),
    h('dl', {},
      figure('Calls/s', format.rate(d.rate), `${format.count(d.calls)} in all`),
      figure('Errors', errorShare(d), 'failed or fell back'),
      ['p50', 'p90', 'p99'].map(p => figure(p, format.duration(d.latency?.[`${p}_ms`]))),
      figure('Permits', permits(d), waiting),
      figure('Cache hits', format.percent(d.cache_hit_rate))),
    numbers.length > 0 && h('dl.further', {}, numbers.map(stat => figure(h('span', {title: stat.help}, stat.title), stat.shown))),
    sentences.map(stat => h('p.reason', {title: stat.help}, h('span.faint', {}, `${stat.title}: `), stat.shown)),
    d.last_error && lastError(d),
    h('div.charts', {}, trafficChart(d.history), latencyChart(d.history)));
}

/** Lists a group's commands, those that differ from it first. */
function members({members: names, settings}) {
  const most = 50;
  const own = name => settings.flatMap(s => {
    const i = s.differing?.indexOf(name) ?? -1;
    return i < 0 ? [] : [`${s.key} ${s.differing_values[i] ?? 'differs'}`];
  });
  const differ = new Set(settings.flatMap(s => s.differing ?? []));
  const shown = [...new Set([...differ, ...names])].slice(0, most);
  return listing('members', 'Members', ['Command', 'Settings'],
    shown.map(name => [[h('a', {href: link(name)}, name), own(name).map(text => h('p.code', {}, text))], differ.has(name) ? tag('warn', 'differ') : tag('plain', 'the group’s')]),
    names.length > most && `The first ${most} of ${format.count(names.length)}.`);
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
  const {detail: d, settings} = state;
  return h('div.detail', {'data-key': `detail ${state.route.name}`},
    heading(state),
    d && vitals(d),
    d?.processes && commandProcesses(d),
    settings ? [
      settings.is_group && members(settings),
      settingsEditor(),
      h('div.side', {'data-key': 'side'}, feed(), d?.partitions > 0 && partitions(d), d && Object.keys(d.totals).length > 0 && activity(d)),
    ] : h('p.empty', {}, 'Loading…'));
}
