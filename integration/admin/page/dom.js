// Views are functions from state to elements. Strings only ever become text nodes.

const svgTags = new Set(['svg', 'path', 'rect']);

/** Makes an element. Its spec is a tag and classes, as in "td.number". */
export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  element.append(...present(children));
  element.properties = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on') || name === 'value' || name === 'checked') element.properties[name] = value;
    else if (name.startsWith('aria-') && value !== undefined) element.setAttribute(name, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? '' : value);
  }
  return Object.assign(element, element.properties);
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

/**
 * Gives parent these children, changing as little as it can, so that focus,
 * selected text and a click in progress outlive a refresh. An element with a
 * data-key keeps its identity when it moves.
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, present(children).map(child => child instanceof Node ? child : new Text(child)));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({preventScroll: true});
}

function patchChildren(parent, wanted) {
  const identity = node => `${node.nodeName} ${node.dataset?.key ?? ''}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map(next => {
    const old = spare.get(identity(next))?.shift();
    return old ? patchNode(old, next) : next;
  });
  for (const unused of spare.values()) unused.forEach(node => node.remove());
  let place = parent.firstChild;
  for (const node of kept) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patchNode(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) { // the user opens a details element
    if (!next.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const {name, value} of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, [...next.childNodes]);
  for (const name in {...old.properties, ...next.properties}) {
    if (old[name] !== next.properties[name]) old[name] = next.properties[name] ?? null;
  }
  old.properties = next.properties;
  return old;
}

export const byId = id => document.getElementById(id);
