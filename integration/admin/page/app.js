// The frame of the page, and the loop that keeps it current.
import * as actions from './actions.js';
import * as api from './api.js';
import {detail} from './detail.js';
import {byId, h, patch} from './dom.js';
import * as format from './format.js';
import {overview} from './overview.js';
import {tag} from './parts.js';
import {currentRoute, everyCommand, link, pageSize, refresh, render, replaceRoute, state, stored, update} from './state.js';

const theme = stored('localStorage', 'theme');
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** Choosing what the system has goes back to following it. */
function switchTheme() {
  const [system, other] = systemIsDark.matches ? ['dark', 'light'] : ['light', 'dark'];
  theme.set((theme.get() || system) === system ? other : '');
  render();
}

function accessControl({access}) {
  if (!access) return null;
  if (actions.readOnly()) return tag('info', 'Read-only', access.reason);
  return access.uses_token && h('button', {id: 'access', onclick: access.can_change ? actions.lock : actions.unlock}, access.can_change ? 'Lock' : 'Unlock');
}

function header() {
  const failing = state.status?.summary.health.failing;
  const [mark, connection] = state.lost ? ['failing', 'Offline'] : state.status ? ['healthy', 'Live'] : ['idle', 'Connecting'];
  return [
    h('a.brand', {href: link({name: ''})}, h('img', {src: 'icon.svg', alt: ''}), h('span', {}, 'resilient')),
    h('span.host.faint', {}, location.host),
    h('span.connection', {id: 'connection'}, h(`span.mark.${mark}`), connection),
    h('span.alerts', {}, state.route.name && failing > 0 && tag('alarm', `${format.count(failing)} failing`)),
    h('a.button', {id: 'all', href: link({name: everyCommand}), title: 'Settings for all commands'}, 'All settings'),
    accessControl(state),
    h('button.theme', {id: 'theme', 'data-key': 'theme', onclick: switchTheme, 'aria-label': 'Switch between light and dark', title: 'Light or dark'}),
  ];
}

function outage() {
  const since = state.updated ? ` What you see is from ${format.clock(state.updated)}.` : '';
  return state.lost && h('p', {}, h('strong', {}, 'Connection lost: '), `${state.lost}.${since} Trying again every second.`);
}

function notice() {
  const {text, undo, failed} = state.notice;
  return h(failed ? 'div.failed' : 'div', {},
    h('p', {}, text),
    undo && h('button', {id: 'undo', onclick: undo}, 'Undo'),
    h('button', {'data-key': 'dismiss', onclick: () => update({notice: null}), 'aria-label': 'Dismiss'}, '×'));
}

let arrive = null; // puts the focus where it belongs, once a new route has been drawn

addEventListener('render', () => {
  const failing = state.status?.summary.health.failing;
  const alarm = state.lost ? 'Offline' : failing && `${failing} failing`;
  document.title = [alarm, state.route.name, 'resilient'].filter(Boolean).join(' · ');
  document.documentElement.dataset.theme = theme.get();
  document.body.classList.toggle('stale', Boolean(state.lost));
  patch(byId('header'), header());
  patch(byId('outage'), outage());
  patch(byId('notice'), state.notice && notice());
  const ready = state.status !== null;
  patch(byId('main'), ready ? (state.route.name ? detail() : overview()) : h('p.empty', {}, state.problem || 'Loading…'));
  if (ready && arrive) {
    const action = arrive;
    arrive = null;
    action();
  }
});

async function loadOverview({filter, page}, signal) {
  const [status, feed] = await Promise.all([
    api.get('status', {filter, offset: page * pageSize, limit: pageSize, history: true, catalog: true}, signal),
    api.get('feed', {limit: 50}, signal),
  ]);
  if (page > 0 && !status.commands.length) replaceRoute({page: 0});
  return {status, feed};
}

async function loadDetail({name}, signal) {
  const status = await api.get('status', {limit: 0, history: true, catalog: true}, signal);
  // The overview's rows are kept, so that going back shows them at once.
  state.status = {...status, commands: state.status?.commands, matched: state.status?.matched};
  const settings = await api.get('settings', {name}, signal);
  const isCommand = !settings.is_group && name !== everyCommand;
  const [feed, detail] = await Promise.all([api.get('feed', {name, limit: 20}, signal), isCommand ? api.get('command', {name}, signal) : null]);
  return {settings, feed, detail};
}

let timer, loading;

// One load at a time: an answer from before a change or a new route is dropped.
addEventListener('refresh', async () => {
  clearTimeout(timer);
  loading?.abort();
  const {signal} = loading = new AbortController();
  let changes;
  try {
    if (!state.access || state.lost) state.access = await api.access(); // the program may have restarted
    changes = {...await (state.route.name ? loadDetail : loadOverview)(state.route, signal), problem: '', lost: '', updated: Date.now()};
  } catch (error) {
    const badRoute = error instanceof api.Refusal && [400, 404].includes(error.status);
    changes = badRoute ? {problem: error.message, lost: '', detail: null, settings: null} : {lost: error.message};
  }
  if (signal.aborted) return;
  timer = setTimeout(refresh, document.hidden ? 10000 : 1000);
  update(changes);
});

addEventListener('hashchange', () => {
  const [from, route] = [state.route.name, currentRoute()];
  if (route.name !== from) {
    Object.assign(state, {detail: null, settings: null, feed: null, problem: '', search: '', cursor: null});
    [state.drafts, state.refusals, state.expanded].forEach(map => map.clear());
    arrive = () => {
      scrollTo(0, 0);
      (byId('title') ?? [...document.querySelectorAll('a.name')].find(a => a.textContent === from))?.focus();
    };
  }
  update({route});
  refresh();
});

addEventListener('keydown', event => {
  if (event.target.closest('input, select, dialog') || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === '/') {
    event.preventDefault();
    byId('filter')?.focus();
  } else if (event.key === 'Escape' && state.route.name) {
    location.assign(link({name: ''}));
  }
});

document.addEventListener('visibilitychange', refresh);
update({route: currentRoute()});
refresh();
