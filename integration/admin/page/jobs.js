// Durable jobs: their counts, a list of one kind and state, and one job.
import {h} from './dom.js';
import * as format from './format.js';
import {actionButton, figure, listing, tag, viewHeading} from './parts.js';
import {send} from './send.js';
import {linkTo, state} from './state.js';

const states = ['waiting', 'running', 'failed', 'succeeded', 'canceled'];
const tones = {waiting: 'info', running: 'override', failed: 'alarm', succeeded: 'plain', canceled: 'warn'};

const now = () => state.jobs.counts.time;
const listLink = (kind, status) => linkTo({view: 'jobs', kind, state: status});

/** Tells a time that has passed or is to come. */
function when(time) {
  const past = format.secondsBetween(time, now());
  return time ? h('time', {datetime: time, title: format.date(time)}, past < 0 ? `in ${format.span(-past)}` : `${format.span(past)} ago`) : format.none;
}

const pausedTag = k => k.paused > 0 && tag('warn', k.paused < k.stores ? `paused in ${k.paused} of ${k.stores} stores` : 'paused');

/** Says why the counts are old or partial. */
function doubts({counts, failure}) {
  return [
    failure && h('p.problem', {role: 'alert'}, `Jobs cannot be read: ${failure}.`, counts && ` What you see is from ${format.clock(counts.time)}.`),
    counts?.missed && h('p.problem', {}, `Not counted: ${format.some(counts.missed.map(miss => `${miss.process} (${miss.error})`), 3)}.`),
  ];
}

/** Sums up the jobs on the overview. */
export function jobsNote() {
  const kinds = state.jobs.counts?.kinds ?? [];
  const sum = status => kinds.reduce((n, k) => n + (k.counts[status] ?? 0), 0);
  const [oldest] = kinds.filter(k => k.oldest_due).sort((a, b) => new Date(a.oldest_due) - new Date(b.oldest_due));
  const paused = kinds.filter(k => k.paused).map(k => k.kind);
  return h('section.card.strip.jobs', {'aria-label': 'Jobs', 'data-key': 'jobs'},
    h('div', {}, state.jobs.counts && h('p', {},
      h('strong', {}, 'Jobs: '), `${format.count(sum('waiting'))} waiting, ${format.count(sum('running'))} running, `,
      h(sum('failed') ? 'span.bad' : 'span', {}, `${format.count(sum('failed'))} failed`), '. ',
      oldest && ['The oldest became due ', when(oldest.oldest_due), '. '], paused.length > 0 && tag('warn', `${format.some(paused, 3)} paused`)),
    doubts(state.jobs)),
    h('a', {id: 'jobs', href: linkTo({view: 'jobs'})}, 'All jobs'));
}

function pauseButton({kind, paused}) {
  const id = `pause ${kind}`;
  const change = paused ? {path: 'jobs/resume', done: () => 'resumed'} : {
    path: 'jobs/pause', done: () => 'paused',
    question: {title: `Pause ${kind}?`, verb: 'Pause', lines: ['No job of this kind will start, in any process that shares its store, until you resume it. This outlasts a restart. Running attempts go on.']},
  };
  return actionButton('button', {id, onclick: () => send({about: kind, id}, () => ({...change, body: {kind}}))}, paused ? 'Resume' : 'Pause');
}

function kindsTable({kinds}) {
  const count = (k, status) => {
    const n = k.counts[status] ?? 0;
    return n ? h(status === 'failed' ? 'a.bad' : 'a', {href: listLink(k.kind, status)}, format.count(n)) : h('span.faint', {}, '0');
  };
  return listing('kinds.wide', 'Kinds', ['Kind', ...states.map(format.capital), 'Oldest due', ''],
    kinds.map(k => [
      h('div.line', {}, h('strong', {}, k.kind), pausedTag(k), !k.registered && tag('warn', 'no handler', 'No process shown here has a handler for it')),
      ...states.map(status => count(k, status)), when(k.oldest_due), pauseButton(k),
    ]),
    !kinds.length && 'There are no jobs.');
}

function jobsTable({jobs, more}) {
  const {kind, state: status} = state.route;
  const href = job => linkTo({view: 'jobs', kind, state: status, job: job.id, store: job.store});
  return listing('list.wide', `${format.capital(status || 'failed')} jobs${kind && ` of ${kind}`}`, ['Job', 'Step', 'Attempt', 'Created', 'Due or ended'],
    jobs.map(job => [
      [h('div.line', {}, h('a', {href: href(job)}, job.id), !kind && h('span.faint', {}, job.kind)), job.error && h('p.error', {}, format.ends(job.error, 200))],
      job.step || format.none, job.attempt, when(job.created), when(job.finished ?? job.due),
    ]),
    more ? `The first ${jobs.length}. “resilient jobs list” shows them all.` : !jobs.length && 'There are none.');
}

function jobButton(job, verb, consequence) {
  const id = `${verb}-job`;
  const question = {title: `${format.capital(verb)} this job?`, lines: [job.id, consequence], verb: `${format.capital(verb)} job`};
  const onclick = () => send({about: `job ${job.id}`, id}, () => ({
    path: `jobs/${verb}`, body: {id: job.id, store: job.store}, question, done: after => `it is now ${after.state}`,
  }));
  return actionButton(verb === 'cancel' ? 'button.danger' : 'button.primary', {id, onclick}, question.verb);
}

function took({started, ended}) {
  const ms = new Date(ended) - new Date(started);
  return ms ? format.duration(ms) : '<1\u00a0ms';
}

const attemptsTable = attempts => listing('attempts.wide', 'Attempts', ['Oldest first', 'Started', 'Took', 'Then waited'],
  attempts.map(a => [
    [h('strong', {}, [a.step, `attempt ${a.number}`].filter(Boolean).join(', ')), h('p.error', {}, a.error ?? 'It succeeded.')],
    format.moment(a.started, now()), took(a), format.duration(a.wait_ms),
  ]));

function jobCard(job) {
  const fact = (label, text) => text && h('p.reason', {}, h('span.faint', {}, `${label}: `), text);
  const payload = (label, value) => value !== undefined && h('details', {}, h('summary', {}, label), h('p.code', {}, JSON.stringify(value, null, 2)));
  return [
    h('section.card.vitals.job', {'aria-label': 'Job', 'data-key': 'job'},
      h('div.heading', {},
        h('div.line', {}, h('h2', {}, job.id), tag(tones[job.state], job.state), h('span.faint', {}, job.kind)),
        ['failed', 'canceled'].includes(job.state) && jobButton(job, 'retry', 'It will run again from the step at which it stopped.'),
        ['waiting', 'running'].includes(job.state) && jobButton(job, 'cancel', 'It will not run further. A running attempt is told to stop.')),
      h('dl.further', {},
        job.step && figure('Step', job.step), figure('Attempt', job.attempt), figure('Created', when(job.created)),
        job.finished ? figure('Ended', when(job.finished)) : figure('Due', when(job.due))),
      fact('Gave up', job.reason?.replaceAll('_', ' ')), fact('Error', job.error), fact('While giving up', job.give_up_error),
      fact(`Snoozed ${format.plural(job.snoozes ?? 0, 'time')}`, job.snoozes > 0 && (job.snooze_reason ?? 'no reason given')),
      payload('Input', job.input), payload('Result', job.result)),
    job.attempts && attemptsTable(job.attempts),
  ];
}

export function jobsView() {
  const {counts, list, job} = state.jobs;
  return h('div.single', {'data-key': 'jobs'},
    viewHeading('Jobs'),
    state.status && !state.status.has_jobs ? h('p.card.empty', {}, 'The program has not given its queue to the dashboard: set Jobs in admin.Options.')
      : [doubts(state.jobs), counts ? [job && jobCard(job), kindsTable(counts), list && jobsTable(list)] : !state.jobs.failure && h('p.empty', {}, 'Loading…')]);
}
