// The loop that keeps the page current.
import * as api from './api.js';
import {loadList} from './list.js';
import {still} from './pointer.js';
import {reviewRefusals} from './send.js';
import {everyCommand, refresh, showsList, state, update} from './state.js';

const loadStatus = async (_, signal) => ({status: await api.get('status', {limit: 0, catalog: true}, signal)});

async function loadDetail(route, signal) {
  const {name, group} = route;
  const isUnknown = error => error instanceof api.Refusal && error.status === 404;
  const [{status}, settings] = await Promise.all([
    loadStatus(route, signal),
    api.get('settings', {name, is_group: group}, signal).catch(error => isUnknown(error) ? error : Promise.reject(error)),
  ]);
  if (isUnknown(settings)) return {...await loadList(route, signal), missing: settings.message, settings: null, detail: null};
  const isCommand = !settings.is_group && name !== everyCommand;
  const [feed, detail] = await Promise.all([api.get('feed', {name, limit: 20}, signal), isCommand ? api.get('command', {name}, signal) : null]);
  return {status, settings, feed, detail, missing: ''};
}

// The program's overrides are remembered, to say what a restart has dropped.
let known = {overrides: [], after: null};

/** Reads the overrides again if the feed shows that they may have changed. */
async function rememberOverrides({status, feed}, signal) {
  const after = JSON.stringify([status.started, feed?.events.find(e => e.changes)]);
  if (after === known.after) return;
  const {overrides = []} = await api.get('settings', {name: everyCommand}, signal);
  known = {overrides, after};
}

function noteRestart({started}) {
  const before = state.status?.started;
  if (!before || started === before) return;
  const overrides = [...state.restart?.overrides ?? [], ...known.overrides];
  known = {overrides: [], after: null};
  state.status = {...state.status, started};
  Object.assign(state, {restart: {time: started, isOlder: new Date(started) < new Date(before), overrides}, access: null, notice: null});
}

async function load(signal) {
  const {route} = state;
  const answers = await (route.view ? loadStatus : route.name ? loadDetail : loadList)(route, signal);
  signal.throwIfAborted();
  if (answers.status.time === state.status?.time) throw new Error('something on the way repeats an old answer');
  if (!answers.status.fleet) { // a fleet's server watches for restarts itself
    noteRestart(answers.status);
    await rememberOverrides(answers, signal);
  }
  if (!state.access || state.failure) answers.access = await api.access(undefined, signal);
  return {...answers, failure: '', answered: Date.now()};
}

let jobsFor = null; // the route whose jobs are being loaded
let jobsLoaded = 0;

/** Loads the jobs apart from the rest, so that a store that hangs hides no command. */
async function loadJobs() {
  const {route} = state;
  const wanted = route.view === 'jobs' || showsList() && Date.now() - jobsLoaded > 4000;
  if (!wanted || !state.status?.has_jobs || jobsFor === route) return;
  jobsFor = route;
  const parts = {
    counts: api.get('jobs'),
    list: route.view && api.get('jobs/list', {kind: route.kind, state: route.state || 'failed'}),
    job: route.job && api.get('jobs/get', {id: route.job, store: route.store}),
  };
  const jobs = {failure: ''};
  await Promise.all(Object.entries(parts).map(async ([name, request]) => {
    try {
      jobs[name] = await request;
    } catch (error) {
      jobs.failure = error.message;
    }
  }));
  if (state.jobs.counts) await still();
  if (jobsFor !== route) return;
  [jobsFor, jobsLoaded] = [null, Date.now()];
  if (state.route === route) update({jobs: {...state.jobs, ...jobs}});
}

let timer, loading;

// One load at a time: an answer from before a change or a new route is dropped.
addEventListener('refresh', async ({detail: unasked}) => {
  clearTimeout(timer);
  loading?.abort();
  const {signal} = loading = new AbortController();
  const changes = await load(signal).catch(error => ({
    failure: error instanceof api.Refusal ? `the answer was “${error.message}”, with status ${error.status}` : error.message,
  }));
  if (unasked) await still();
  if (signal.aborted) return;
  timer = setTimeout(() => dispatchEvent(new CustomEvent('refresh', {detail: true})), document.hidden ? 3000 : 1000);
  if (changes.settings) reviewRefusals(changes.settings);
  update(changes);
  loadJobs();
});

document.addEventListener('visibilitychange', refresh);
