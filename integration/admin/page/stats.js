// Shows statistics and kinds of event as the server's catalog describes them.
import {h} from './dom.js';
import * as format from './format.js';
import {state} from './state.js';

const tones = ['bad', 'chaos', 'warn', 'good', 'info'];

function valueText({unit}, {value, text}) {
  if (unit === 'text') return text;
  if (unit === 's') return format.duration(value * 1000);
  if (unit === '1') return format.percent(value);
  return unit.endsWith('/s') ? `${value < 1 ? Number(value.toPrecision(2)) : format.rate(value)}/s` : format.count(Math.round(value));
}

/** Says where a value is from, if it is that of only one of several partitions or processes. */
export const whereOf = v => [v.partition && `for ${format.ends(v.partition, 60)}`, v.process && `on ${v.process}`].filter(Boolean).join(' ');

/** Returns the catalog's statistics that have a value for a command or a partition, each with its value and its text. */
export const present = ({stats}) => state.status.catalog.stats
  .filter(stat => stats[stat.key])
  .map(stat => ({...stat, ...stats[stat.key], shown: valueText(stat, stats[stat.key])}));

// These have a column of their own.
export const [inFlightKey, limitKey, sheddingKey] = ['bulkhead.in_flight', 'bulkhead.applied_limit', 'circuit.shedding'];

/** Returns the further statistics of a command or a partition. */
export const details = owner => present(owner).filter(stat => stat.title && stat.key !== inFlightKey && stat.key !== limitKey);

/** Labels a sentence with its place and its time. */
export const labelOf = stat => [stat.title, whereOf(stat), stat.time && `at ${format.moment(stat.time, state.status.time)}`].filter(Boolean).join(' ');

/** Returns what stands beside a command's name, gravest first. */
export function notes(c) {
  const ofStats = present(c)
    .filter(stat => stat.note)
    .map(stat => ({...stat, note: stat.note.split('{}').join(stat.shown)}));
  const ofEvents = state.status.catalog.kinds
    .filter(kind => kind.note && c.recent?.[kind.name] > 0)
    .map(kind => ({...kind, note: `${kind.note} ${format.rate(c.recent[kind.name])}/s`}));
  return [...ofEvents, ...ofStats].sort((a, b) => tones.indexOf(a.tone) - tones.indexOf(b.tone));
}

export const describeKind = name => ({title: format.words(name), ...state.status.catalog.kinds.find(kind => kind.name === name)});
