// The loop that keeps the page current.
import * as api from './api.js';
import {loadList} from './list.js';
import {still} from './pointer.js';
import {review} from './send.js';
import {everyCommand, refresh, render, showsList, state} from './state.js';

const loadStatus = async (_, signal) => ({status: await api.get('status', {limit: 0, catalog: true}, signal)});

async function loadScope({name, group}, signal) {
  const settings = await api.get('settings', {name, is_group: group}, signal);
  const [feed, detail, members] = await Promise.all([
    api.get('feed', {name, limit: 20}, signal),
    !settings.is_group && name !== everyCommand ? api.get('command', {name}, signal) : null,
    settings.is_group ? api.get('status', {group: name, limit: 50}, signal) : null,
  ]);
  return {settings, feed, detail, members};
}

/** If the server answers but cannot tell of the scope, nothing old of it stays on the page. */
async function loadDetail(route, signal) {
  const [{status}, scope] = await Promise.all([loadStatus(route, signal), loadScope(route, signal).catch(error => error.status ? error : Promise.reject(error))]);
  if (!(scope instanceof Error)) return {status, ...scope, missing: '', unknown: ''};
  const nothing = {settings: null, detail: null, members: null};
  return scope.status === 404 ? {...await loadList(route, signal), ...nothing, missing: scope.message} : {status, ...nothing, missing: '', unknown: scope.message};
}

/** A fleet's server sees its processes restart. That the server itself has, only the page can see. */
function restartOf({started, fleet}) {
  const before = state.status;
  if (!before) return {};
  const [self, was] = [fleet, before.fleet].map(f => f.processes.find(p => !p.name));
  const lost = [...state.restart?.lost ?? [], ...was?.overrides ?? []];
  return {notice: null, restart: self && {restarted: started, isOlder: new Date(started) < new Date(before.started), lost}};
}

async function load(signal) {
  const {route} = state;
  const answers = await (route.view ? loadStatus : route.name ? loadDetail : loadList)(route, signal);
  signal.throwIfAborted();
  if (answers.status.time === state.status?.time) throw new Error('something on the way repeats an old answer');
  const isAnother = answers.status.started !== state.status?.started;
  if (isAnother || state.failure) answers.access = await api.access(undefined, signal);
  return {...answers, ...isAnother && restartOf(answers.status), failure: '', answered: Date.now()};
}

/** Returns the request for each part that is loaded apart from the rest, so that a store that hangs hides no command. */
function wantedParts() {
  const {route, settings, status, notice} = state;
  const [inJobs, noticed] = [route.view === 'jobs', notice?.change?.id ?? notice?.id];
  return {
    counts: (inJobs || showsList() && status?.has_jobs) && ['jobs'],
    jobs: inJobs && ['jobs/list', {kind: route.kind, state: route.state || 'failed', after: route.after}],
    job: inJobs && route.job && ['jobs/get', {id: route.job, store: route.store}],
    changes: route.view === 'changes' ? ['changes', {limit: route.all ? 1000 : 30}] : settings && ['changes', {name: settings.name, limit: 20}],
    groupChanges: settings?.group && settings.group !== settings.name && ['changes', {name: settings.group, limit: 20}],
    noticed: noticed && ['changes', {id: noticed}],
  };
}

const partsUnderWay = new Map(); // the name of a part to its request

/** After a change or a new route, a request that is under way is replaced, since its answer may be from before. */
function loadPart(name, request, unasked) {
  const key = JSON.stringify(request);
  if (state.parts[name]?.key !== key) delete state.parts[name];
  const isFresh = name === 'counts' && showsList() && Date.now() - state.parts.counts?.at < 4000; // counting costs the store
  if (unasked && (isFresh || partsUnderWay.get(name)?.key === key)) return;
  const mine = {key};
  partsUnderWay.set(name, mine);
  if (!request) return;
  api.get(...request).then(value => ({value}), error => ({
    value: error instanceof api.Refusal ? undefined : state.parts[name]?.value, failure: error.message, status: error.status,
  })).then(async part => {
    if (unasked) await still();
    if (partsUnderWay.get(name) !== mine) return;
    partsUnderWay.delete(name);
    state.parts[name] = {...part, key, at: part.failure ? state.parts[name]?.at : Date.now()};
    if (name === 'noticed' && !part.failure) review(part.value.changes[0]);
    render();
  });
}

/** Parts wait for the first answer, or their buttons would be drawn disabled and lose a click. */
const loadParts = unasked => state.access && Object.entries(wantedParts()).forEach(([name, request]) => loadPart(name, request, unasked));

let timer, loading;

// One load at a time: an answer from before a change or a new route is dropped.
addEventListener('refresh', async ({detail: unasked}) => {
  clearTimeout(timer);
  loading?.abort();
  const {signal} = loading = new AbortController();
  if (!unasked) loadParts(false);
  const changes = await load(signal).catch(error => ({
    failure: error.status ? `the answer was “${error.message}”, with status ${error.status}` : error.message,
  }));
  if (unasked) await still();
  if (signal.aborted) return;
  timer = setTimeout(() => dispatchEvent(new CustomEvent('refresh', {detail: true})), document.hidden ? 3000 : 1000);
  Object.assign(state, changes);
  review();
  loadParts(true);
  render();
});

document.addEventListener('visibilitychange', refresh);
