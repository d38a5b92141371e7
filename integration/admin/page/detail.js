// The page of one command, of a group, or of every command.
import {readOnly} from './access.js';
import * as actions from './actions.js';
import {heldValues, scopeChanges} from './changes.js';
import {h} from './dom.js';
import {feed} from './feed.js';
import {commandProcesses, spreadTags} from './fleet.js';
import * as format from './format.js';
import {latencyChart, trafficChart} from './graph.js';
import {actionButton, activityTags, backLink, circuitState, errorShare, figure, healthMark, inFlight, listing, tag} from './parts.js';
import {steady} from './pointer.js';
import {isEvery, siblings} from './scope.js';
import {settingsEditor} from './settings.js';
import {isFleet, link, state} from './state.js';
import {details, labelOf, partitionDetails, whereOf} from './stats.js';
import {causeLine, errorLine, reasons, troubleLine} from './trouble.js';

function buttons(settings) {
  if (isEvery(settings)) {
    return actions.retriesAreStopped() ? actionButton('button.primary', {id: 'stop-retries', onclick: actions.allowRetries}, 'Allow retries again')
      : actionButton('button.danger', {id: 'stop-retries', onclick: actions.stopRetries}, 'Stop all retries');
  }
  const forced = actions.forcedOpen();
  const some = actions.forcedOnSome();
  return [
    some > 0 && actionButton('button.primary', {id: 'release-some', onclick: actions.releaseSome}, `Release on ${format.plural(some, 'process', 'processes')}`),
    forced ? actionButton('button.primary', {id: 'force', onclick: actions.release}, 'Release circuit')
      : actionButton('button.danger', {id: 'force', onclick: actions.forceOpen}, 'Force open'),
    actionButton('button', {id: 'reset', disabled: readOnly() || forced, onclick: actions.reset, title: 'Close the circuit and empty its window'}, 'Reset circuit'),
  ];
}

function heading({route, settings, detail: d, members}) {
  const worst = members?.commands[0];
  const inGroup = d && (d.group !== d.name || siblings(settings).length > 0);
  return h('div.heading', {},
    backLink(),
    h('div.line', {},
      (d || worst) && healthMark((d || worst).health),
      h('h1', {id: 'title', tabindex: -1}, isEvery(route) ? 'Settings for all commands' : route.name),
      inGroup && h('span.faint', {}, 'in ', h('a', {href: link(d.group, true)}, d.group), ','),
      d && [h('span.faint', {}, 'circuit ', circuitState(d)), spreadTags(d), activityTags(d, d.time)],
      settings?.is_group && [h('span.faint', {}, `a group of ${format.plural(settings.members.length, 'command')},`), worst && h('span.faint', {}, 'circuit ', circuitState(worst))]),
    settings && h('div.buttons', {}, buttons(settings)));
}

function lastError(d) {
  const isEarlier = d.trouble && !d.trouble.error && (d.circuit_mode === 'force_open' || new Date(d.last_error.time) < new Date(d.trouble.since));
  const title = isEarlier ? 'An earlier error, not part of this trouble' : 'Last error';
  return h('div.last-error', {}, h('span.faint', {}, title), errorLine(d.trouble?.error ?? d.last_error, d.time));
}

function vitals(d) {
  const {numbers = [], sentences = []} = Object.groupBy(details(d), stat => stat.unit === 'text' ? 'sentences' : 'numbers');
  return h('section.card.vitals', {'aria-label': 'Now', 'data-key': 'vitals'},
    troubleLine(d, d.time),
    h('dl', {},
      figure('Calls/s', format.rate(d.rate), `${format.count(d.calls)} in all`),
      figure('Errors', errorShare(d), 'failed or fell back'),
      ['p50', 'p90', 'p99'].map(p => figure(p, format.duration(d.latency?.[`${p}_ms`]), `${p.slice(1)}% of runs are quicker`)),
      figure('In flight', inFlight(d), 'runs under way'),
      figure('Cache hits', format.percent(d.cache_hit_rate))),
    numbers.length > 0 && h('dl.further', {}, numbers.map(stat => figure(stat.title, stat.shown, [stat.help, whereOf(stat) && ` This is ${whereOf(stat)}.`]))),
    sentences.map(stat => h('p.reason', {}, h('span.faint', {}, `${labelOf(stat)}: `), stat.shown)),
    d.last_error && lastError(d),
    h('div.charts', {}, trafficChart(d.history), latencyChart(d.history)));
}

/** Lists a group's commands, with their health and the settings in which they differ from it. */
function members({name, settings}, {commands, matched, time}) {
  const own = c => settings.flatMap(s => {
    const i = s.differing?.indexOf(c.name) ?? -1;
    return i < 0 ? [] : [h('p.code', {}, `${s.key} ${s.differing_values[i] ?? 'differs'}`)];
  });
  return listing('members.wide', 'Members', ['Worst first', 'Calls/s', 'Errors', 'p99', 'Settings'],
    steady('members', name, commands, c => c.name).map(c => [
      [h('div.line', {}, healthMark(c.health), h('a', {href: link(c.name)}, c.name), spreadTags(c), activityTags(c, time)), troubleLine(c, time), reasons(c), causeLine(c, time), own(c)],
      format.rate(c.rate), errorShare(c), format.duration(c.latency?.p99_ms), own(c).length ? tag('warn', 'differ') : tag('plain', 'the group’s'),
    ]),
    matched > commands.length && `The worst ${commands.length} of ${format.count(matched)}.`);
}

const partitions = d => listing('partitions', 'Partitions', ['Worst first', 'Circuit', 'Failures', 'In flight'],
  d.worst_partitions.map(p => [
    [p.name, partitionDetails(p)], circuitState(p), `${format.count(p.failures)} / ${format.count(p.calls)}`,
    inFlight(p),
  ]),
  d.stats['partitions.all']?.value > d.worst_partitions.length && `The worst ${d.worst_partitions.length} of ${format.count(d.stats['partitions.all'].value)}.`);

const activity = d => listing('activity', 'Activity', ['Event', 'Per second', 'In all'],
  Object.entries(d.totals).map(([kind, total]) => [format.words(kind), d.recent?.[kind] ? format.rate(d.recent[kind]) : format.none, format.count(total)]));

export function detail() {
  const {detail: d, settings} = state;
  return h('div.detail', {'data-key': `detail ${state.route.name}`},
    heading(state),
    d && vitals(d),
    d && isFleet() && commandProcesses(d),
    settings ? [
      settings.is_group && members(settings, state.members),
      settingsEditor(),
      h('div.side', {'data-key': 'side'}, scopeChanges(), heldValues(), feed(), d?.worst_partitions.length > 0 && partitions(d), d && Object.keys(d.totals).length > 0 && activity(d)),
    ] : state.unknown ? h('p.card.empty.problem', {role: 'alert'}, `Nothing can be said of “${format.ends(state.route.name, 100)}” just now:\n${state.unknown}`) : h('p.empty', {}, 'Loading…'));
}
