// Durable jobs: their counts, a page of one kind and state, and one job.
import * as api from './api.js';
import {byId, h} from './dom.js';
import * as format from './format.js';
import {actionButton, figure, listing, loading, searchField, tag, unreadable, viewHeading} from './parts.js';
import {notify, send} from './send.js';
import {linkTo, state} from './state.js';

const states = ['waiting', 'running', 'failed', 'succeeded', 'canceled'];
const tones = {waiting: 'info', running: 'override', failed: 'alarm', succeeded: 'plain', canceled: 'warn'};

/** What can be done with a job in each state, and what comes of it. */
const retry = {verb: 'retry', done: 'retried', style: 'button.primary', consequence: 'will run again from the step at which it stopped'};
const cancel = {verb: 'cancel', done: 'canceled', style: 'button.danger', consequence: 'will not run further, and a running attempt is told to stop'};
const remedies = {failed: retry, canceled: retry, waiting: cancel, running: cancel};

/** Returns the address of the jobs' view, with some of its parts changed. */
function jobsLink(changes) {
  const {kind, state: status, after} = state.route;
  return linkTo({view: 'jobs', kind, state: status, after, ...changes});
}

/** Tells a time that has passed or is to come. It goes on ageing if what was read at readAt is not renewed. */
function when(time, readAt) {
  const past = Math.max(format.secondsBetween(time, readAt), format.secondsBetween(time, state.status?.time ?? readAt));
  return time ? h('time', {datetime: time, title: format.date(time)}, past < 0 ? `in ${format.span(-past)}` : `${format.span(past)} ago`) : format.none;
}

const pausedTag = k => k.paused > 0 && tag('warn', k.paused < k.stores ? `paused in ${k.paused} of ${k.stores} stores` : 'paused');

const describeMissed = (missed = []) => missed.map(miss => `${miss.uncertain ? 'Not sure of' : 'Missed'} ${miss.process}: ${format.ends(miss.error, 160)}`);

/** Says why the counts are old or partial. */
function doubts(part) {
  const {sure = [], unsure = []} = Object.groupBy(part?.value?.missed ?? [], miss => miss.uncertain ? 'unsure' : 'sure');
  const names = missed => format.some(missed.map(miss => miss.process), 3);
  return [
    unreadable('Jobs', part),
    sure.length > 0 && h('p.problem', {}, `Not counted: the store of ${names(sure)} (${format.ends(sure[0].error, 120)}).`),
    unsure.length > 0 && h('p.faint', {}, `No answer from ${names(unsure)}. Its jobs are counted only if it shares a store with another process.`),
  ];
}

/** Sums up the jobs on the overview. */
export function jobsNote() {
  const {kinds, time} = state.parts.counts?.value ?? {};
  const sum = status => kinds.reduce((n, k) => n + (k.counts[status] ?? 0), 0);
  const [oldest] = (kinds ?? []).filter(k => k.oldest_due).sort((a, b) => new Date(a.oldest_due) - new Date(b.oldest_due));
  const paused = (kinds ?? []).filter(k => k.paused).map(k => k.kind);
  return h('section.card.strip.jobs', {'aria-label': 'Jobs', 'data-key': 'jobs'},
    h('div', {}, h('p', {}, h('strong', {}, 'Jobs: '), kinds ? [
      `${format.count(sum('waiting'))} waiting, ${format.count(sum('running'))} running, `,
      h(sum('failed') ? 'span.bad' : 'span', {}, `${format.count(sum('failed'))} failed`), '. ',
      oldest && ['The oldest became due ', when(oldest.oldest_due, time), '. '], paused.length > 0 && tag('warn', `${format.some(paused, 3)} paused`),
    ] : '…'),
    doubts(state.parts.counts)),
    h('a', {id: 'jobs', href: linkTo({view: 'jobs'})}, 'All jobs'));
}

function kindButton({kind}, verb) {
  const id = `${verb} ${kind}`;
  const question = verb === 'pause' && {
    title: `Pause ${kind}?`, verb: 'Pause',
    lines: ['No job of this kind will start, in any process that shares its store, until you resume it. This outlasts a restart. Running attempts go on.'],
  };
  const post = async origin => ({text: `${kind}: ${verb}d`, missed: describeMissed((await api.post(`jobs/${verb}`, {kind, origin})).missed)});
  return actionButton('button', {id, 'data-key': verb, onclick: () => send({about: kind, id}, () => ({question, post}))}, format.capital(verb));
}

function kindsTable({kinds, time}) {
  const count = (k, status) => {
    const n = k.counts[status] ?? 0;
    return n ? h(status === 'failed' ? 'a.bad' : 'a', {href: jobsLink({kind: k.kind, state: status, after: ''})}, format.count(n)) : h('span.faint', {}, '0');
  };
  return listing('kinds.wide', {
    title: 'Kinds', headings: ['Kind', ...states.map(format.capital), 'Oldest due', ''], rows: kinds, keyOf: k => k.kind, note: !kinds.length && 'There are no jobs.',
    cells: k => [
      h('div.line', {}, h('strong', {}, k.kind), pausedTag(k), !k.registered && tag('warn', 'no handler in these processes')),
      ...states.map(status => count(k, status)), when(k.oldest_due, time),
      h('div.buttons', {}, k.paused < k.stores && kindButton(k, 'pause'), k.paused > 0 && kindButton(k, 'resume')),
    ],
  });
}

/** Retries or cancels the jobs that were counted at asOf, in as many requests as that takes. */
function bulkButton(kind, status, n, asOf) {
  const {verb, done, style, consequence} = remedies[status];
  const [id, jobs] = [`${verb}-all ${kind}`, `${format.plural(n, `${status} job`)} of ${kind}`];
  const question = {title: `${format.capital(verb)} ${jobs}?`, verb: `${format.capital(verb)} ${format.count(n)}`, lines: [`Each ${consequence}. This cannot be undone in one step.`]};
  const post = async origin => {
    for (let changed = 0; ;) {
      const result = await api.post(`jobs/${verb}-all`, {kind, state: status, as_of: asOf, origin});
      const text = `${kind}: ${done} ${format.plural(changed += result.changed, 'job')}`;
      if (!result.more) return {text, missed: describeMissed(result.missed)};
      notify({text: `${text} so far…`, busy: true});
    }
  };
  return actionButton(`${style}.bulk`, {id, 'data-key': kind, onclick: () => send({about: jobs, id}, () => ({question, post}))}, `${format.capital(verb)} all ${format.count(n)} of ${kind}`);
}

function jobsTable({value: {jobs, next, time}, key}, counts) {
  const {kind, after} = state.route;
  const status = state.route.state || 'failed';
  const bulk = remedies[status] && counts?.kinds.filter(k => k.counts[status] > 0 && (!kind || k.kind === kind));
  return listing('list.wide', {
    title: `${format.capital(status)} jobs${kind && ` of ${kind}`}`, headings: ['Newest first', 'Step', 'Attempt', 'Created', 'Due or ended'],
    rows: jobs, view: key, keyOf: job => `${job.store} ${job.id}`, note: !jobs.length && 'There are none.',
    cells: job => [
      [h('div.line', {}, h('a', {href: jobsLink({job: job.id, store: job.store})}, job.id), !kind && h('span.faint', {}, job.kind)), job.error && h('p.error', {}, format.ends(job.error, 200))],
      job.step || format.none, job.attempt, when(job.created, time), when(job.finished ?? job.due, time),
    ],
    tools: [
      bulk?.slice(0, 4).map(k => bulkButton(k.kind, status, k.counts[status], counts.time)),
      after && h('a.button', {id: 'newest', href: jobsLink({after: ''})}, 'Newest'), next && h('a.button', {id: 'older', href: jobsLink({after: next})}, 'Older'),
    ],
  });
}

function jobButton(job, {verb, style, consequence}) {
  const id = `${verb}-job`;
  const question = {title: `${format.capital(verb)} this job?`, lines: [job.id, `It ${consequence}.`], verb: `${format.capital(verb)} job`};
  const post = async origin => ({text: `job ${job.id}: it is now ${(await api.post(`jobs/${verb}`, {id: job.id, store: job.store, origin})).state}`});
  return actionButton(style, {id, 'data-key': verb, onclick: () => send({about: `job ${job.id}`, id}, () => ({question, post}))}, question.verb);
}

function took({started, ended}) {
  const ms = new Date(ended) - new Date(started);
  return ms ? format.duration(ms) : '<1\u00a0ms';
}

const attemptsTable = ({attempts, time}) => listing('attempts.wide', {
  title: 'Attempts', headings: ['Oldest first', 'Started', 'Took', 'Then waited'], rows: attempts, keyOf: a => `${a.started} ${a.step} ${a.number}`,
  cells: a => [
    [h('strong', {}, [a.step, `attempt ${a.number}`].filter(Boolean).join(', ')), h('p.error', {}, a.error ?? 'It succeeded.')],
    format.moment(a.started, time), took(a), format.duration(a.wait_ms),
  ],
});

function jobCard(job) {
  const fact = (label, text) => text && h('p.reason', {}, h('span.faint', {}, `${label}: `), text);
  const payload = (label, value) => value !== undefined && h('details', {}, h('summary', {}, label), h('p.code', {}, JSON.stringify(value, null, 2)));
  return [
    h('section.card.vitals.job', {'aria-label': 'Job', 'data-key': 'job'},
      h('div.heading', {},
        h('div.line', {}, h('h2', {}, job.id), tag(tones[job.state], job.state), h('span.faint', {}, job.kind)),
        remedies[job.state] && jobButton(job, remedies[job.state])),
      h('dl.further', {},
        job.step && figure('Step', job.step), figure('Attempt', job.attempt), figure('Created', when(job.created, job.time)),
        job.finished ? figure('Ended', when(job.finished, job.time)) : figure('Due', when(job.due, job.time))),
      fact('Gave up', job.reason?.replaceAll('_', ' ')), fact('Error', job.error), fact('While giving up', job.give_up_error),
      fact(`Snoozed ${format.plural(job.snoozes ?? 0, 'time')}`, job.snoozes > 0 && (job.snooze_reason ?? 'no reason given')),
      payload('Input', job.input), payload('Result', job.result)),
    job.attempts && attemptsTable(job),
  ];
}

/** Shows the job of the address. One that cannot be read now is not shown as it once was. */
function chosenJob(part) {
  if (!part?.failure) return part && jobCard(part.value);
  const id = format.ends(state.route.job, 100);
  return h('p.card.empty.problem.job', {role: 'alert', 'data-key': 'no job'}, part.status === 404 ? `There is no job “${id}”.` : `The job “${id}” cannot be read: ${part.failure}.`);
}

const lookUp = () => h('form.line', {
  onsubmit(event) {
    event.preventDefault();
    location.assign(jobsLink({job: byId('filter').value.trim()}));
  },
}, searchField('Id of a job'), h('button', {}, 'Find'));

export function jobsView() {
  const {counts, jobs, job} = state.parts;
  // They are drawn together, so that none is drawn where another will push it away.
  const loaded = counts && jobs && (job || !state.route.job);
  return h('div.single', {'data-key': 'jobs'},
    viewHeading('Jobs', lookUp()),
    counts?.status === 404 ? h('p.card.empty', {}, 'The program has not given its queue to the dashboard: set Jobs in admin.Options.')
      : !loaded ? [unreadable('Jobs', counts), !counts?.failure && loading()]
        : [doubts(counts), chosenJob(job), counts.value && kindsTable(counts.value), !counts.failure && unreadable('The list', jobs), jobs.value && jobsTable(jobs, counts.value)]);
}
