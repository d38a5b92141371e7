// Says since when a command is in trouble, what its callers notice, and why.
import {h} from './dom.js';
import * as format from './format.js';
import {labelOf, present} from './stats.js';

function impact({trouble, outcomes}) {
  const {covered, failed, gave_up} = outcomes;
  const share = n => format.percent(n / Object.values(outcomes).reduce((a, b) => a + b));
  if (trouble.callers === 'unaffected') return h('span', {}, 'Callers are not affected');
  if (trouble.callers === 'covered') return h('span', {}, `A fallback or stale entry answers ${share(covered)} of calls`);
  if (failed + gave_up === 0) return h('strong.bad', {}, 'Calls do not get through');
  return h('strong.bad', {}, `${share(failed + gave_up)} of callers ${gave_up > failed ? 'give up waiting' : 'get an error'}`);
}

/** Shows an error with its age. Of one longer than most characters, both ends are kept. */
export const errorLine = (error, now, most = Infinity) => h('p.error', {title: error.error},
  h('span.age', {}, format.ago(error.time, now), error.partition && [', in ', h('bdi', {}, format.ends(error.partition, 60))], error.process && `, on ${error.process}`, ': '),
  format.ends(error.error, most));

export const isTroubled = ({health}) => health === 'failing' || health === 'degraded';

/** Shows the error behind a command's trouble. */
export const causeLine = (c, now) => c.trouble?.error && errorLine(c.trouble.error, now, 150);

export function troubleLine(c, now) {
  const since = c.trouble?.since;
  return c.trouble && h('p.impact', {}, impact(c),
    ' since ', h('time', {datetime: since, title: format.date(since)}, format.moment(since, now)), ` (${format.span(format.secondsBetween(since, now))})`);
}

/** Returns the sentences by which the layers explain what they are doing now. */
export const reasons = c => present(c).filter(stat => stat.reason && stat.value > 0).map(stat => h('p.why', {}, `${labelOf(stat)}: ${stat.shown}`));
