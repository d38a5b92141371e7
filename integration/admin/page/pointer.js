// Keeps the page still while the user aims, so that a click lands on what it was meant for.

// In milliseconds: how long after a move the user still counts as aiming, how long
// rows then keep their places, and the longest that an answer waits to be drawn.
const [aimsFor, holdsFor, patience] = [300, 1500, 1500];

let [moved, pressed] = [0, false];

/** Counts as a move of the pointer, for the keys that move among rows. */
export function hold() {
  moved = Date.now();
}

export function letGo() {
  moved = 0;
}

addEventListener('pointermove', hold, true);
addEventListener('pointerdown', () => { pressed = true; }, true);
// The click follows the release at once, and must still find its element.
for (const type of ['pointerup', 'pointercancel', 'contextmenu', 'blur']) addEventListener(type, () => setTimeout(() => { pressed = false; }));

/** Waits for a moment at which the page may change by itself. */
export async function still() {
  for (const end = Date.now() + patience; Date.now() < end + (pressed ? patience : 0) && (pressed || Date.now() - moved < aimsFor);) {
    await new Promise(resolve => setTimeout(resolve, 30));
  }
}

const shown = new Map(); // the name of a list to its rows as they were last drawn

/**
 * Returns the rows to draw. For a while after a move these are the ones that were
 * drawn before, in their places, each with its latest figures if it still has any.
 * view names what the list is of: another view begins anew.
 */
export function steady(name, view, rows, keyOf) {
  const last = shown.get(name);
  if (Date.now() - moved < holdsFor && last?.view === view && last.rows.length > 0) {
    const latest = new Map(rows.map(row => [keyOf(row), row]));
    rows = last.rows.map(row => latest.get(keyOf(row)) ?? row);
  }
  shown.set(name, {view, rows});
  return rows;
}
