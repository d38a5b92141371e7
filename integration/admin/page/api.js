import {stored} from './state.js';

// In milliseconds. A change is given longer, since giving up leaves its outcome unknown.
const patience = {GET: 5000, POST: 45000};

export const token = stored('sessionStorage', `token ${location.pathname}`);

/** A request that was understood and refused, so that nothing has changed. */
export class Refusal extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** A field of each answer, by which it is told from a gateway's. */
const marks = {
  status: 'summary', command: 'totals', feed: 'events', access: 'can_change', check: 'value',
  settings: 'settings', changes: 'changes', set: 'change', unset: 'change', reset: 'change', undo: 'change', repeat: 'change',
  jobs: 'kinds', 'jobs/pause': 'kinds', 'jobs/resume': 'kinds', 'jobs/list': 'jobs', 'jobs/get': 'id', 'jobs/retry': 'id', 'jobs/cancel': 'id',
  'jobs/retry-all': 'changed', 'jobs/cancel-all': 'changed',
};

function parse(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

async function request(path, {method = 'GET', query = {}, signal, ...options}) {
  const url = new URL(`api/v1/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const limits = [AbortSignal.timeout(patience[method]), signal].filter(Boolean);
  let response, body;
  try {
    response = await fetch(url, {...options, method, signal: AbortSignal.any(limits)});
    body = parse(await response.text());
  } catch (error) {
    throw new Error(error.name === 'TimeoutError' ? 'the server does not answer' : 'the server cannot be reached');
  }
  if (response.ok && body[marks[path]] !== undefined) return body;
  if (response.ok || typeof body.error !== 'string') throw new Error(`something other than the dashboard answered, with status ${response.status}`);
  throw response.status < 500 ? new Refusal(response.status, body.error) : Object.assign(new Error(body.error), {status: response.status});
}

// A header holds bytes, not characters.
const bearer = text => text ? {Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(text))}`} : {};

export const get = (path, query, signal) => request(path, {query, signal});

export const access = (candidate = token.get(), signal) => request('access', {headers: bearer(candidate), signal});

export const post = (path, body) => request(path, {
  method: 'POST', headers: {'Content-Type': 'application/json', ...bearer(token.get())}, body: JSON.stringify(body),
});
