// The processes, and how they differ. A page of one process has nothing to show of this.
import {h} from './dom.js';
import * as format from './format.js';
import {circuitState, errorShare, healthMark, inFlight, listing, loading, tag, viewHeading} from './parts.js';
import {link, linkTo, state} from './state.js';
import {isTroubled, story} from './trouble.js';

/** Stands in the header, so that no view hides that its figures are partial. */
export function processCount({processes}) {
  const [up, all] = [processes.filter(p => !p.error).length, processes.length];
  const text = up === all ? format.processes(all) : `${up} of ${all} answer`;
  return h('a', {id: 'processes', href: linkTo({view: 'processes'})}, tag(up === all && all > 0 ? 'info' : 'alarm', text));
}

const ago = time => format.ago(time, state.status.time);

const processTags = p => [
  p.error && tag('alarm', 'unreachable'),
  p.restarted && tag('warn', `restarted ${ago(p.restarted)}`),
  p.joined && tag('override', `new ${ago(p.joined)}`),
];

/** Sums up the processes that are out of the ordinary, with what that means for the figures. */
export function fleetNotes(fleet) {
  const note = (tone, test, title, meaning) => {
    const names = fleet.processes.filter(test).map(p => p.name);
    return names.length > 0 && h('p', {'data-key': title}, tag(tone, `${names.length} ${title}`), ` ${format.some(names, 3)}. `, h('span.faint', {}, meaning));
  };
  const notes = [
    note('alarm', p => p.error, 'unreachable', 'Left out of every figure.'),
    note('warn', p => p.restarted, 'restarted', 'Circuits and figures there began anew.'),
    note('override', p => p.joined, 'new', fleet.store ? 'Has the stored settings, but no earlier override.' : 'Has no earlier override.'),
    (fleet.unresolved ?? []).map(miss => h('p', {}, tag('warn', 'not looked up'), ` ${miss.process}: ${miss.error}`)),
  ].flat().filter(Boolean);
  return notes.length > 0 && h('section.card.strip.fleet', {'aria-label': 'Processes', 'data-key': 'fleet'},
    h('div', {}, notes), h('a', {href: linkTo({view: 'processes'})}, 'All processes'));
}

function processRow(p) {
  const {health, worst = [], rate, error_rate} = p.summary ?? {};
  const more = health && health.failing + health.degraded - worst.length;
  return [
    [h('div.line', {}, healthMark(!health || health.failing ? 'failing' : health.degraded ? 'degraded' : 'healthy'), h('strong', {}, p.name || 'This process'), processTags(p)),
      p.error && h('p.error', {}, p.error, h('span.age', {}, p.last_answer ? ` (last answer ${ago(p.last_answer)})` : ' (it has never answered)')),
      worst.length > 0 && h('p.line', {}, 'In trouble:', worst.map(name => h('a', {href: link(name)}, name)), more > 0 && `and ${format.count(more)} more`)],
    ...health ? [format.count(health.failing), format.count(health.degraded), format.rate(rate), format.percent(error_rate), format.span(format.secondsBetween(p.started, state.status.time))]
      : Array(5).fill(format.none),
  ];
}

export function processesView() {
  const processes = state.status?.fleet.processes;
  return h('div.single', {'data-key': 'processes'},
    viewHeading('Processes'),
    processes ? listing('processes.wide', {
      title: format.processes(processes.length), headings: ['Worst first', 'Failing', 'Degraded', 'Calls/s', 'Errors', 'Up for'], rows: processes, cells: processRow,
    }) : loading());
}

/** Says on how many processes a command is in trouble, and whether their settings differ. */
export function spreadTags({health, spread}) {
  if (!spread) return null;
  const {processes, worst = [], differing_keys: keys} = spread;
  const trouble = isTroubled({health});
  const where = spread.health[health] === processes ? `all ${processes}` : `${spread.health[health]} of ${processes}`;
  return [
    trouble && tag(health === 'failing' ? 'alarm' : 'warn', `${health} on ${where}`),
    trouble && worst.length > 0 && worst.length <= 2 && h('span.faint.process', {}, worst.join(', ')),
    keys && tag('warn', keys.length === 1 ? `${keys[0]} differs` : `${keys.length} settings differ`),
  ];
}

/** Lists a command as each process has it. The server puts the worst first; among equals, those that differ come first. */
export function commandProcesses(d) {
  const byName = new Map(state.status.fleet.processes.map(p => [p.name, p]));
  const row = c => [
    [h('div.line', {}, healthMark(c.health), h('strong', {}, c.process), c.differs && tag('warn', 'differs'), processTags(byName.get(c.process) ?? {})),
      story(c, d.time),
      Object.entries(c.own_settings ?? {}).map(([key, value]) => h('p.code', {}, `${key} ${value}`))],
    circuitState(c), format.rate(c.rate), errorShare(c), format.duration(c.latency?.p50_ms), format.duration(c.latency?.p99_ms), inFlight(c),
  ];
  const missed = miss => [
    [h('div.line', {}, healthMark('failing'), h('strong', {}, miss.process), tag('alarm', 'unreachable')), h('p.error', {}, miss.error)], ...Array(6).fill(format.none),
  ];
  const {troubled = [], odd = [], usual = []} = Object.groupBy(d.processes, c => isTroubled(c) ? 'troubled' : c.differs ? 'odd' : 'usual');
  return listing('processes.wide', {
    title: 'Processes', headings: ['Worst first', 'Circuit', 'Calls/s', 'Errors', 'p50', 'p99', 'In flight'],
    rows: [...troubled, ...d.missed ?? [], ...odd, ...usual], keyOf: c => c.process, cells: c => c.error ? missed(c) : row(c),
  });
}
