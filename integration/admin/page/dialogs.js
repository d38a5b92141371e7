import {byId, h} from './dom.js';

/** Shows a dialog until accept says yes to its form, or it is cancelled. */
export function ask(dialog, accept = () => true) {
  return new Promise(resolve => {
    dialog.dismiss?.(); // a question that this one replaces was not agreed to
    dialog.dismiss = () => resolve(false);
    // This event comes a frame late, when the dialog may be asking its next question.
    dialog.onclose = () => dialog.open || resolve(false);
    dialog.querySelector('.cancel').onclick = () => dialog.close();
    dialog.querySelector('form').onsubmit = async event => {
      event.preventDefault();
      if (!await accept()) return;
      dialog.close();
      resolve(true);
    };
    dialog.showModal();
  });
}

export function confirmed({title, lines, verb}) {
  byId('confirm-title').textContent = title;
  byId('confirm-text').replaceChildren(...lines.filter(Boolean).map(line => h('p', {}, line)));
  byId('confirm-yes').textContent = verb;
  return ask(byId('confirm'));
}
