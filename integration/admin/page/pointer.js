// Keeps the page still while the user aims, so that a click lands on what it was meant for.
import {render} from './state.js';

// In milliseconds: how long after a move the user still counts as aiming, the longest
// that an answer waits for that to end, and the longest press that counts as a click.
const [aimsFor, patience, longestPress] = [300, 1500, 3000];
// How long rows keep their places after a move: on the way to them, and at rest on one.
const [approaching, resting] = [1500, 10000];

let [moved, heldUntil, pressed] = [0, 0, 0];

/** Counts as a move of the pointer, for the keys that move among rows. */
export function hold(lasts = approaching) {
  [moved, heldUntil] = [Date.now(), Date.now() + lasts];
}

/** Lets rows move at once, after the user has changed what they show. */
export function letGo() {
  moved = heldUntil = 0;
}

/** Nothing may be drawn during a press: a browser drops the click if its element moves or goes. */
export const isPressed = () => Date.now() - pressed < longestPress;

/** Ends the press, unless another has begun by then. */
function release(delay) {
  const press = pressed;
  if (press) setTimeout(() => {
    if (pressed === press) pressed = 0;
    render();
  }, delay);
}

addEventListener('pointermove', ({target}) => hold(target.closest?.('tbody tr, li') ? resting : approaching), true);
addEventListener('pointerdown', ({target}) => { pressed = target.closest('a, button, label, summary, tr') ? Date.now() : 0; }, true);
addEventListener('click', () => {
  release(0);
  pressed = 0;
}, true);
// A finger's click comes a moment after its release, and a drag has none.
for (const type of ['pointerup', 'pointercancel', 'contextmenu']) addEventListener(type, () => release(aimsFor), true);

/** Waits for a moment at which the page may change by itself. */
export async function still() {
  for (const end = Date.now() + patience; isPressed() || Date.now() < Math.min(end, moved + aimsFor);) {
    await new Promise(resolve => setTimeout(resolve, 30));
  }
}

const shown = new Map(); // the name of a list to its rows as they were last drawn

/**
 * Draws rows, each with its key. For a while after a move these are the ones that were
 * drawn before, in their places: each has its latest figures, or is marked as gone.
 * view names what the list is of: another view begins anew.
 */
export function steady(name, view, rows, keyOf, draw) {
  const [last, latest] = [shown.get(name), new Map(rows.map(row => [keyOf(row), row]))];
  if (Date.now() < heldUntil && last?.view === view && last.rows.length > 0) rows = last.rows.map(row => latest.get(keyOf(row)) ?? row);
  shown.set(name, {view, rows});
  return rows.map(row => {
    const element = draw(row);
    element.dataset.key = keyOf(row);
    if (!latest.has(keyOf(row))) element.classList.add('gone');
    return element;
  });
}
