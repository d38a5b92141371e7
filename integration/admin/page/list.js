// Loads the overview's rows. The first page is always the worst commands of the
// moment. Later pages keep the order of when the first was left, so that paging
// shows every command once, however the rows move meanwhile.
import * as api from './api.js';
import {pageSize, replaceRoute, state} from './state.js';

const extras = {history: true, catalog: true};

/** Gateways refuse an address much longer than this. */
const maxQuery = 4000;

/** Returns the status with the named commands, in as many requests as their names need. */
async function statusOf(names, filter, signal) {
  const batches = [[]];
  for (const name of names) {
    if (String(new URLSearchParams(batches.at(-1))).length > maxQuery) batches.push([]);
    batches.at(-1).push(['name', name]);
  }
  const common = Object.entries({...extras, filter, limit: 0});
  const answers = await Promise.all(batches.map(batch => api.get('status', [...common, ...batch], signal)));
  return {...answers[0], commands: answers.flatMap(answer => answer.commands)};
}

async function firstPage(filter, signal) {
  const status = await api.get('status', {...extras, filter, limit: pageSize}, signal);
  const {chosen} = state;
  if (chosen && status.matched > pageSize && !status.commands.some(c => c.name === chosen)) {
    status.commands.push(...(await statusOf([chosen], filter, signal)).commands);
  }
  return {status, page: 0, matched: status.matched};
}

async function fixOrder(filter, signal) {
  const {time, names = []} = await api.get('status', {filter, limit: 0, names: true}, signal);
  const seen = state.list?.filter === filter ? state.list.commands.slice(0, pageSize).map(c => c.name) : [];
  return {time, names: [...new Set([...seen, ...names])]};
}

async function laterPage(filter, wanted, signal) {
  const order = state.list?.filter === filter && state.list.order || await fixOrder(filter, signal);
  const page = Math.min(wanted, Math.ceil(order.names.length / pageSize) - 1);
  if (page < 1) return firstPage(filter, signal);
  const status = await statusOf(order.names.slice(page * pageSize, (page + 1) * pageSize), filter, signal);
  return {status, page, order, matched: order.names.length};
}

export async function loadList({filter, page}, signal) {
  const [{status, ...list}, feed] = await Promise.all([
    page ? laterPage(filter, page, signal) : firstPage(filter, signal),
    api.get('feed', {limit: 50}, signal),
  ]);
  if (list.page !== page && !signal.aborted) replaceRoute({page: list.page});
  return {status, feed, list: {...list, filter, commands: status.commands, summary: status.summary, time: status.time}};
}
