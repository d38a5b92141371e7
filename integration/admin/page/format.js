const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const grouped = new Intl.NumberFormat('en');
const timeOfDay = new Intl.DateTimeFormat('en', {timeStyle: 'medium', hourCycle: 'h23'});
const dayAndTime = new Intl.DateTimeFormat('en', {dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23'});
const dayAndMinute = new Intl.DateTimeFormat('en', {month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', hourCycle: 'h23'});
const listing = new Intl.ListFormat('en-GB');

export const none = '–';
export const count = n => grouped.format(n);
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;
export const processes = n => plural(n, 'process', 'processes');
export const capital = text => text[0].toUpperCase() + text.slice(1);
export const clock = time => timeOfDay.format(new Date(time));
export const date = time => dayAndTime.format(new Date(time));

export const brief = n => n >= 10000 ? compact.format(n) : count(Math.round(n));
export const rate = n => n >= 10 || n === 0 ? brief(n) : n.toFixed(1);

/** Never rounds some to none, or nearly all to all. */
export function percent(share) {
  if (share === undefined) return none;
  if (share > 0 && share < 0.001) return '<0.1%';
  if (share > 0.99 && share < 1) return '>99%';
  return `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

export function duration(ms) {
  if (ms === undefined) return none;
  if (ms < 0.9995) return `${Math.round(ms * 1000)}\u00a0µs`;
  const [n, unit] = ms < 999.5 ? [ms, 'ms'] : [ms / 1000, 's'];
  return `${n.toFixed(n < 9.95 ? 1 : 0)}\u00a0${unit}`;
}

export function span(seconds) {
  seconds = Math.max(0, Math.round(seconds));
  if (seconds < 120) return `${seconds}\u00a0s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}\u00a0min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)}\u00a0h` : `${Math.round(seconds / 86400)}\u00a0days`;
}

/** Both times are the server's, so the browser's clock may be wrong. */
export const secondsBetween = (time, now) => (new Date(now) - new Date(time)) / 1000;
export const ago = (time, now) => `${span(secondsBetween(time, now))} ago`;

/** Gives the time of day, or for what is long past, the day too. */
export const moment = (time, now) => secondsBetween(time, now) < 43200 ? clock(time) : dayAndMinute.format(new Date(time));

/** Shortens a text in the middle, since Go puts an error's cause at its end. */
export const ends = (text, most) => text.length <= most ? text : `${text.slice(0, most / 3)} … ${text.slice(-most * 2 / 3)}`.toWellFormed();

/** Lists at most so many names, and counts the rest. */
export const some = (names, most) => listing.format(names.length > most ? [...names.slice(0, most), `${count(names.length - most)} more`] : names);

/** Turns "CacheStoreFailed" into "Cache store failed". */
export const words = kind => kind.replace(/(?<=.)[A-Z]/g, letter => ` ${letter.toLowerCase()}`);
