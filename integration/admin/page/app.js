// The frame of the page, and the way between its views.
import {lock, readOnly, unlock} from './access.js';
import * as banners from './banners.js';
import {changesView} from './changes.js';
import {detail} from './detail.js';
import {byId, h, patch} from './dom.js';
import {processCount, processesView} from './fleet.js';
import * as format from './format.js';
import {jobsView} from './jobs.js';
import './load.js';
import {overview} from './overview.js';
import {tag} from './parts.js';
import {isPressed, letGo} from './pointer.js';
import {currentRoute, everyCommand, isFleet, isLive, isRecent, link, linkTo, listIsCurrent, refresh, render, showsList, state, stored, update} from './state.js';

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
  if (readOnly()) return tag('info', 'Read-only');
  return access.uses_token && h('button', {id: 'access', onclick: access.can_change ? lock : unlock}, access.can_change ? 'Lock' : 'Unlock');
}

function header(offline, failing) {
  const [mark, connection] = offline ? ['failing', 'Offline'] : isLive() ? ['healthy', 'Live'] : ['idle', 'Connecting'];
  const {started, time, fleet} = state.status ?? {};
  return [
    h('a.brand', {href: link('')}, h('img', {src: 'icon.svg', alt: ''}), h('span', {}, 'resilient')),
    h('span.host.faint', {}, location.host, started && !isFleet() && ` · up ${format.span(format.secondsBetween(started, time))}`),
    h('span.connection', {id: 'connection'}, h(`span.mark.${mark}`), h('span.word', {}, connection)),
    isFleet() && processCount(fleet),
    h('span.alerts', {}, !showsList() && failing > 0 && tag('alarm', `${format.count(failing)} failing`)),
    h('a.button', {id: 'changes', href: linkTo({view: 'changes'})}, 'Changes'),
    h('a.button', {id: 'all', href: link(everyCommand), title: 'Settings for all commands'}, h('span', {}, h('span.optional', {}, 'All '), 'settings')),
    accessControl(state),
    h('button.theme', {id: 'theme', 'data-key': 'theme', onclick: switchTheme, 'aria-label': 'Switch between light and dark', title: 'Light or dark'}),
  ];
}

addEventListener('render', () => {
  if (isPressed()) return;
  const [offline, failing] = [banners.isOffline(), state.status?.summary.health.failing];
  const alarm = offline ? 'Offline' : failing && `${failing} failing`;
  document.title = [alarm, state.route.name || state.route.view, 'resilient'].filter(Boolean).join(' · ');
  document.documentElement.dataset.theme = theme.get();
  document.body.classList.toggle('stale', offline);
  patch(byId('header'), header(offline, failing));
  patch(byId('outage'), banners.outage());
  patch(byId('restart'), banners.restart());
  patch(byId('notice'), banners.notice());
  patch(byId('main'), showsList() ? overview() : ({jobs: jobsView, changes: changesView, processes: processesView}[state.route.view] ?? detail)());
  if (offline) state.pending = []; // a key must not act long after it was pressed
  if (showsList() ? listIsCurrent() : state.settings || state.route.view) state.pending.splice(0).forEach(action => action());
});

// Answers that stop coming cause no render, so their age is watched.
setInterval(() => banners.isOffline() === document.body.classList.contains('stale') || render(), 250);

let listLeft = 0; // when the list that is kept was loaded

/** Forgets what belonged to the view that was left. */
function leave(from) {
  letGo();
  if (showsList()) listLeft = state.answered;
  // Old rows are better than none only under the banner that gives their time.
  if (isLive() && !isRecent(listLeft)) state.list &&= {...state.list, commands: [], summary: null, page: -1};
  Object.assign(state, {detail: null, settings: null, feed: null, members: null, missing: '', unknown: '', search: '', cursor: null, chosen: from.name});
  [state.drafts, state.refusals, state.expanded].forEach(map => map.clear());
  state.pending = [() => {
    if (document.activeElement.matches('input')) return;
    scrollTo(0, 0);
    (byId('title') ?? [...document.querySelectorAll('a.name')].find(a => a.textContent === from.name))?.focus();
  }];
}

addEventListener('hashchange', () => {
  const [from, route] = [state.route, currentRoute()];
  if (Object.keys(route).some(part => route[part] !== from[part] && part !== 'filter' && part !== 'page')) leave(from);
  state.route = route;
  refresh(); // first, so that it drops the parts of the route that was left
  render();
});

addEventListener('keydown', event => {
  if (event.target.closest('input, select, dialog') || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === '/') {
    event.preventDefault();
    byId('filter')?.select();
  } else if (event.key === 'Escape' && (state.route.name || state.route.view)) {
    location.assign(link(''));
  }
});

update({route: currentRoute()});
refresh();
