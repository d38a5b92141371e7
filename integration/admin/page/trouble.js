// Says since when a command is in trouble, what its callers notice, and why.
import {h} from './dom.js';
import * as format from './format.js';
import {timeOf} from './parts.js';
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

export const troubleLine = (c, now) => c.trouble && h('p.impact', {},
  impact(c), ' since ', timeOf(c.trouble.since), ` (${format.span(format.secondsBetween(c.trouble.since, now))})`);

/** Returns the sentences by which the layers explain what they are doing now. */
export const reasons = c => present(c).filter(stat => stat.reason && stat.value > 0).map(stat => h('p.why', {}, `${labelOf(stat)}: ${stat.shown}`));

/** Tells all of a command's trouble, for its row. */
export const story = (c, now) => [troubleLine(c, now), reasons(c), c.trouble?.error && errorLine(c.trouble.error, now, 150)];
