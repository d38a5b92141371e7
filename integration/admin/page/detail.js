// The page of one command, of a group, or of every command.
import {readOnly} from './access.js';
import * as actions from './actions.js';
import {heldValues, scopeChanges} from './changes.js';
import {h} from './dom.js';
import {feed} from './feed.js';
import {commandProcesses, spreadTags} from './fleet.js';
import * as format from './format.js';
import {latencyChart, trafficChart} from './graph.js';
import {actionButton, activityTags, backLink, circuitState, errorShare, figure, healthMark, inFlight, listing, loading, only, tag} from './parts.js';
import {isEvery, siblings} from './scope.js';
import {settingsEditor} from './settings.js';
import {isFleet, link, state} from './state.js';
import {details, labelOf, whereOf} from './stats.js';
import {errorLine, reasons, story, troubleLine} from './trouble.js';

function buttons(settings) {
  if (isEvery(settings)) {
    const {some, all} = actions.stoppedRetries(settings);
    return [
      some && actionButton('button.primary', {id: 'allow-retries', onclick: actions.allowRetries}, 'Allow retries again'),
      !all && actionButton('button.danger', {id: 'stop-retries', onclick: actions.stopRetries}, 'Stop all retries'),
    ];
  }
  const forced = actions.forcedOpen();
  const some = actions.forcedOnSome();
  return [
    some > 0 && actionButton('button.primary', {id: 'release-some', onclick: actions.releaseSome}, `Release on ${format.processes(some)}`),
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
      figure('In flight', inFlight(d), `runs under way${d.spread ? ', in all processes together' : ''}`),
      figure('Cache hits', format.percent(d.cache_hit_rate))),
    numbers.length > 0 && h('dl.further', {}, numbers.map(stat => figure(stat.title, stat.shown, [stat.help, whereOf(stat) && ` This is ${whereOf(stat)}.`]))),
    sentences.map(stat => h('p.reason', {}, h('span.faint', {}, `${labelOf(stat)}: `), stat.shown)),
    d.last_error && lastError(d),
    h('div.charts', {}, trafficChart(d.history), latencyChart(d.history)));
}

/** Lists a group's commands, with their health and the settings in which they differ from it. */
function members({settings}, {commands, matched, time}) {
  const own = c => settings.flatMap(s => {
    const i = s.differing?.indexOf(c.name) ?? -1;
    return i < 0 ? [] : [h('p.code', {}, `${s.key} ${s.differing_values[i] ?? 'differs'}`)];
  });
  return listing('members.wide', {
    title: 'Members', headings: ['Worst first', 'Calls/s', 'Errors', 'p99', 'Settings'], rows: commands, note: only('worst', commands.length, matched),
    cells: c => [
      [h('div.line', {}, healthMark(c.health), h('a', {href: link(c.name)}, c.name), spreadTags(c), activityTags(c, time)), story(c, time), own(c)],
      format.rate(c.rate), errorShare(c), format.duration(c.latency?.p99_ms), own(c).length ? tag('warn', 'differ') : tag('plain', 'the group’s'),
    ],
  });
}

const partitions = ({worst_partitions: rows, stats}) => rows.length > 0 && listing('partitions', {
  title: 'Partitions', headings: ['Worst first', 'Circuit', 'Failures', 'In flight'], rows, note: only('worst', rows.length, stats['partitions.all']?.value),
  cells: p => [[p.name, reasons(p)], circuitState(p), `${format.count(p.failures)} of ${format.count(p.calls)}`, inFlight(p)],
});

const activity = ({totals, recent}) => Object.keys(totals).length > 0 && listing('activity', {
  title: 'Activity', headings: ['Event', 'Per second', 'In all'], rows: Object.keys(totals), keyOf: String,
  cells: kind => [format.words(kind), recent?.[kind] ? format.rate(recent[kind]) : format.none, format.count(totals[kind])],
});

export function detail() {
  const {detail: d, settings} = state;
  return h('div.detail', {'data-key': `detail ${state.route.name}`},
    heading(state),
    d && vitals(d),
    d && isFleet() && commandProcesses(d),
    settings ? [
      settings.is_group && members(settings, state.members),
      settingsEditor(),
      h('div.side', {'data-key': 'side'}, scopeChanges(), heldValues(), feed(), d && [partitions(d), activity(d)]),
    ] : state.unknown ? h('p.card.empty.problem', {role: 'alert'}, `Nothing can be said of “${format.ends(state.route.name, 100)}” just now:\n${state.unknown}`) : loading());
}
