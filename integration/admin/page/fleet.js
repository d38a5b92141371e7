// What only a fleet has: its processes, and how they differ.
import {h} from './dom.js';
import * as format from './format.js';
import {circuitState, errorShare, healthMark, listing, permits, tag, viewHeading} from './parts.js';
import {linkTo, state} from './state.js';
import {causeLine, isTroubled, troubleLine} from './trouble.js';

const reachable = ({processes}) => processes.filter(p => !p.error);

/** Stands in the header, so that no view hides that its figures are partial. */
export function processCount(fleet) {
  const [up, all] = [reachable(fleet).length, fleet.processes.length];
  const text = up === all ? format.plural(all, 'process', 'processes') : `${up} of ${all} answer`;
  return h('a', {id: 'processes', href: linkTo({view: 'processes'})}, tag(up === all && all > 0 ? 'info' : 'alarm', text));
}

const ago = time => format.ago(time, state.status.time);

const processTags = p => [
  p.error && tag('alarm', 'unreachable'),
  p.restarted && tag('warn', `restarted ${ago(p.restarted)}`, 'Its overrides are gone, and its circuits and figures began anew'),
  p.joined && tag('override', `new ${ago(p.joined)}`),
  p.old_api && tag('info', 'old admin API', 'It sends no histograms or jobs, and does not say since when it is in trouble'),
];

/** Sums up the processes that are out of the ordinary, with what that means for the figures. */
export function fleetNotes(fleet) {
  const note = (tone, test, title, meaning) => {
    const names = fleet.processes.filter(test).map(p => p.name);
    return names.length > 0 && h('p', {'data-key': title}, tag(tone, `${names.length} ${title}`), ` ${format.some(names, 3)}. `, h('span.faint', {}, meaning));
  };
  const notes = [
    note('alarm', p => p.error, 'unreachable', 'Left out of every figure.'),
    note('warn', p => p.restarted, 'restarted', 'Overrides there are gone, and circuits began anew.'),
    note('override', p => p.joined, 'new', fleet.store ? 'Has the stored settings, but no earlier override.' : 'Has no earlier override.'),
    note('info', p => p.old_api, 'on the old admin API', 'Percentiles are estimates, and its jobs are not counted.'),
    (fleet.unresolved ?? []).map(miss => h('p', {}, tag('warn', 'not looked up'), ` ${miss.process}: ${miss.error}`)),
  ].flat().filter(Boolean);
  return notes.length > 0 && h('section.card.strip.fleet', {'aria-label': 'Processes', 'data-key': 'fleet'},
    h('div', {}, notes), h('a', {href: linkTo({view: 'processes'})}, 'All processes'));
}

export function processesView() {
  const fleet = state.status?.fleet;
  const gravity = p => p.error ? 0 : p.summary.health.failing ? 1 : p.summary.health.degraded ? 2 : 3;
  const row = p => [
    [h('div.line', {}, healthMark(['failing', 'failing', 'degraded', 'healthy'][gravity(p)]), h('strong', {}, p.name), processTags(p)),
      p.error && h('p.error', {}, p.error, h('span.age', {}, p.last_answer ? ` (last answer ${ago(p.last_answer)})` : ' (it has never answered)'))],
    ...p.summary ? [format.count(p.summary.health.failing), format.count(p.summary.health.degraded), format.rate(p.summary.rate), format.percent(p.summary.error_rate)]
      : Array(4).fill(format.none),
    p.started && !p.error ? format.span(format.secondsBetween(p.started, state.status.time)) : format.none,
  ];
  return h('div.single', {'data-key': 'processes'},
    viewHeading('Processes'),
    fleet ? listing('processes.wide', format.plural(fleet.processes.length, 'process', 'processes'), ['Worst first', 'Failing', 'Degraded', 'Calls/s', 'Errors', 'Up for'],
      fleet.processes.toSorted((a, b) => gravity(a) - gravity(b)).map(row))
      : h('p.card.empty', {}, state.status ? 'This page shows one process. To see several, run “resilient dashboard”.' : 'Loading…'));
}

/** Says on how many processes a command is in trouble, and whether their settings differ. */
export function spreadTags({health, spread}) {
  if (!spread) return null;
  const {processes, worst = [], differing_keys: keys} = spread;
  const trouble = isTroubled({health});
  const where = spread.health[health] === processes ? `all ${processes}` : `${spread.health[health]} of ${processes}`;
  return [
    trouble && processes > 1 && tag(health === 'failing' ? 'alarm' : 'warn', `${health} on ${where}`, worst.join(', ')),
    trouble && worst.length === 1 && h('span.faint.process', {}, worst[0]),
    keys && tag('warn', keys.length === 1 ? `${keys[0]} differs` : `${keys.length} settings differ`, `Not the same in every process: ${keys.join(', ')}`),
  ];
}

/** Lists a command as each process has it. */
export function commandProcesses(d) {
  const byName = new Map(state.status.fleet?.processes.map(p => [p.name, p]));
  const row = c => [
    [h('div.line', {}, healthMark(c.health), h('strong', {}, c.process), c.differs && tag('warn', 'differs'), processTags(byName.get(c.process) ?? {})),
      troubleLine(c, d.time), causeLine(c, d.time),
      Object.entries(c.own_settings ?? {}).map(([key, value]) => h('p.code', {}, `${key} ${value}`))],
    circuitState(c), format.rate(c.rate), errorShare(c), format.duration(c.latency?.p50_ms), format.duration(c.latency?.p99_ms), permits(c),
  ];
  const missed = miss => [
    [h('div.line', {}, healthMark('failing'), h('strong', {}, miss.process), tag('alarm', 'unreachable')), h('p.error', {}, miss.error)], ...Array(6).fill(format.none),
  ];
  const {odd = [], usual = []} = Object.groupBy(d.processes, c => c.differs ? 'odd' : 'usual');
  return listing('processes.wide', 'Processes', ['Those that differ first', 'Circuit', 'Calls/s', 'Errors', 'p50', 'p99', 'Permits'],
    [...odd.map(row), ...(d.missed ?? []).map(missed), ...usual.map(row)],
    d.spread?.latency_estimated && 'The fleet’s percentiles are estimates, since a process on the old admin API sends no histogram.');
}
