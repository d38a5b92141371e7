// Says since when a command is in trouble, what its callers notice, and why.
import {h} from './dom.js';
import * as format from './format.js';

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

/** Shows the error behind a command's trouble. The old admin API tells only the last one, which counts if it is recent. */
export function causeLine(c, now) {
  const isRecent = isTroubled(c) && c.last_error && format.secondsBetween(c.last_error.time, now) < 10;
  const error = c.trouble ? c.trouble.error : isRecent && c.last_error;
  return error && errorLine(error, now, 150);
}

export function troubleLine(c, now) {
  const since = c.trouble?.since;
  return c.trouble && h('p.impact', {}, impact(c),
    ' since ', h('time', {datetime: since, title: format.date(since)}, format.moment(since, now)), ` (${format.span(format.secondsBetween(since, now))})`);
}

/** Returns the sentences by which the circuit and the limit explain what they are doing now. */
export const reasons = ({stats, circuit, circuit_mode}) => [
  circuit_mode !== 'force_open' && (circuit !== 'closed' || stats['circuit.held']?.value > 0) && ['Circuit', stats['circuit.reason']?.text],
  stats['bulkhead.lowered']?.value > 0 && ['When lowered', stats['bulkhead.reason']?.text],
].filter(reason => reason?.[1]).map(([who, text]) => h('p.why', {}, `${who}: ${text}`));
