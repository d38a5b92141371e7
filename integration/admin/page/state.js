/** All that the page shows. Change it, then call render. */
export const state = {
  route: null,      // see currentRoute
  access: null,
  // The latest answers. Those about the route are null until they have come.
  status: null, list: null, feed: null, detail: null, settings: null, members: null,
  parts: {},        // what is loaded apart from the rest: its name to {value, at, failure, status}
  missing: '',      // the server's words, if the route's name is unknown
  unknown: '',      // or if it cannot tell of the name just now
  answered: 0,      // when the last good answer came
  failure: '',      // why the last request brought none
  restart: null,    // of the server itself: {restarted, lost}, until it is dismissed
  notice: null,     // {text, change, notes, missed, failure, busy}
  saving: new Set(),   // the keys and buttons whose change is under way
  drafts: new Map(),   // key to {text, seen}: what has been typed, and over which value
  refusals: new Map(), // key to {text, at}
  expanded: new Map(), // section of the settings to whether it is open
  temporary: false,    // a fleet that stores its changes is to make overrides instead
  search: '',          // among the settings
  cursor: null,        // the time that the graphs are asked about
  chosen: '',          // the command that stays in the list wherever it ranks
  pending: [],         // what to do once the route's answers have been drawn
};

export const everyCommand = '*';
export const pageSize = 50;
export const maxFilter = 128;

/** How old, in milliseconds, an answer may be and still be called live. */
const liveFor = 5000;

export const isRecent = time => Date.now() - time < liveFor;
export const isLive = () => isRecent(state.answered);

/** Reports whether the server speaks for other processes. One process is a fleet of one that has no name. */
export const isFleet = () => Boolean(state.status) && !state.status.fleet.processes.some(p => !p.name);

export const showsList = () => !state.route.name && !state.route.view || Boolean(state.missing);

/** Reports whether the list is the one that the route asks for. */
export const listIsCurrent = () => state.list?.filter === state.route.filter && state.list.page === state.route.page;

export const render = () => dispatchEvent(new Event('render'));
export const refresh = () => dispatchEvent(new Event('refresh'));

export function update(changes) {
  Object.assign(state, changes);
  render();
}

/** Returns the address of a view. It keeps the list's filter and page for the way back. */
export const linkTo = view => address({...view, filter: state.route.filter, page: state.route.page});

/** Returns the address of a command, of a group, or with no name of the overview. */
export const link = (name, group = false) => linkTo({name, group});

const address = route => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/**
 * Reads the address, and makes the best of one that is malformed. With neither a
 * name nor a view it is the overview.
 */
export function currentRoute() {
  const params = new URLSearchParams(location.hash.slice(1));
  const text = name => params.get(name) ?? '';
  const view = ['jobs', 'processes', 'changes'].includes(text('view')) ? text('view') : '';
  return {
    name: view ? '' : text('name'), group: params.has('group'),
    view, kind: text('kind'), state: text('state'), job: text('job'), store: text('store'), after: text('after'), all: params.has('all'),
    filter: text('filter').slice(0, maxFilter), page: Math.max(0, parseInt(text('page')) || 0),
  };
}

/** Changes the list's part of the route at once, without adding to the browser's history. */
export function replaceRoute(changes) {
  state.route = {...state.route, ...changes};
  history.replaceState(null, '', address(state.route));
}

/** A stored text. Where the browser forbids storage, it lasts as long as the page. */
export function stored(storage, name) {
  const key = `resilient ${name}`;
  const attempt = action => { try { return action(window[storage]); } catch { return null; } };
  let value = attempt(store => store.getItem(key)) ?? '';
  return {
    get: () => value,
    set(next) {
      value = next;
      attempt(store => next ? store.setItem(key, next) : store.removeItem(key));
    },
  };
}
