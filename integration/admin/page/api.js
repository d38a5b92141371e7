import {stored} from './state.js';

const patience = 5000;

export const token = stored('sessionStorage', `token ${location.pathname}`);

/** An answer other than 200 from the handler itself. */
export class Refusal extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

async function request(path, {signal, ...options}) {
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const limits = [AbortSignal.timeout(patience), signal].filter(Boolean);
  let response, text;
  try {
    response = await fetch(url, {...options, signal: AbortSignal.any(limits)});
    text = await response.text();
  } catch (error) {
    throw new Error(error.name === 'TimeoutError' ? 'the server does not answer' : 'the server cannot be reached');
  }
  if (!response.headers.get('Content-Type')?.startsWith('application/json')) {
    throw new Error(`something other than the dashboard answered, with status ${response.status}`);
  }
  const body = JSON.parse(text);
  if (!response.ok) throw new Refusal(response.status, body.error ?? `status ${response.status}`);
  return body;
}

// A header holds bytes, not characters.
const bearer = text => text ? {Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(text))}`} : {};

export const get = (path, query, signal) => request(`${path}?${new URLSearchParams(query)}`, {signal});

export const access = (candidate = token.get()) => request('access', {headers: bearer(candidate)});

export const post = (path, body) => request(path, {
  method: 'POST', headers: {'Content-Type': 'application/json', ...bearer(token.get())}, body: JSON.stringify(body),
});
