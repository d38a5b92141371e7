/** All that the page shows. Change it, then call render. */
export const state = {
  route: {name: '', filter: '', page: 0}, // no name: the overview
  access: null,
  // The latest answers. Those about route.name are null until they have come.
  status: null, feed: null, detail: null, settings: null,
  problem: '',      // why the route cannot be shown
  lost: '',         // why the server cannot be reached
  updated: 0,       // when it last could
  notice: null,     // {text, undo, failed}
  drafts: new Map(),   // key to text that has not been applied
  refusals: new Map(), // key to the reason
  expanded: new Map(), // section of the settings to whether it is open
  search: '',          // among the settings
  cursor: null,        // the time that the graphs are asked about
};

export const everyCommand = '*';
export const pageSize = 50;

export const render = () => dispatchEvent(new Event('render'));
export const refresh = () => dispatchEvent(new Event('refresh'));

export function update(changes) {
  Object.assign(state, changes);
  render();
}

/** Returns the address of the current route with some changes. */
export function link(changes) {
  const route = Object.entries({...state.route, ...changes}).filter(([, value]) => value);
  return `#${new URLSearchParams(route)}`;
}

export function currentRoute() {
  const params = new URLSearchParams(location.hash.slice(1));
  return {name: params.get('name') ?? '', filter: params.get('filter') ?? '', page: Math.max(0, parseInt(params.get('page')) || 0)};
}

/** Goes to a route without adding to the browser's history. */
export function replaceRoute(changes) {
  location.replace(link(changes));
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
