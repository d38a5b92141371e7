import {h} from './dom.js';
import * as format from './format.js';
import {state, update} from './state.js';

// Drawn from the bottom, so that errors stand on the axis.
const outcomes = ['failed', 'degraded', 'succeeded'];
const labels = {failed: 'failed', degraded: 'fell back', succeeded: 'succeeded'};
const height = 100;

/** A young program's graphs are stretched, to no less than a minute. */
const columns = history => Math.max(history.succeeded.length, 12);

export const seconds = history => columns(history) * history.step_seconds;

/** The least of 1, 2, 4, 6 and 8 times a power of ten that is no less than n. */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n || 1));
  return [1, 2, 4, 6, 8, 10].find(step => step * unit >= n) * unit;
}

const y = (value, top) => value && Math.max(2, value / top * height); // one error stays visible

function area(spec, values, top, width) {
  if (!values.some(Boolean)) return null;
  const outline = values.map(value => `V${(height - y(value, top)).toFixed(1)}h1`).join('');
  return h(spec, {d: `M${width - values.length} ${height}${outline}V${height}z`});
}

/** Returns calls a second: each outcome's, with those below it added. */
function stacked(history) {
  let below = [];
  return outcomes.map(outcome => below = history[outcome].map((n, i) => n / history.step_seconds + (below[i] ?? 0)));
}

function trafficAreas(layers, top, width) {
  return layers.map((values, i) => area(`path.${outcomes[i]}`, values, top, width)).reverse();
}

const canvas = (width, attributes, ...children) =>
  h('svg', {viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', ...attributes}, children);

function summary(history) {
  const sum = outcome => history[outcome].reduce((a, b) => a + b, 0);
  return `In the last ${format.span(seconds(history))}: ${outcomes.map(o => `${format.count(sum(o))} ${labels[o]}`).join(', ')}`;
}

export function sparkline(history) {
  const layers = stacked(history);
  return canvas(columns(history), {class: 'spark', role: 'img', 'aria-label': summary(history)},
    trafficAreas(layers, Math.max(...layers.at(-1)), columns(history)));
}

export const meter = share => canvas(100, {class: `meter${share >= 0.9 ? ' full' : ''}`, 'aria-hidden': true},
  h('rect', {width: Math.min(100, share * 100), height}));

/** A graph whose steps can be read by pointer or arrow keys. legend gets the step, or -1. */
function chart(history, {title, top, label, shapes, legend, description}) {
  const [width, n, step, end] = [columns(history), history.succeeded.length, history.step_seconds * 1000, Date.parse(history.end)];
  const at = state.cursor === null ? -1 : Math.max(-1, Math.min(n - 1, n - 1 - Math.round((end - state.cursor) / step)));
  const point = i => update({cursor: end - (n - 1 - Math.max(0, Math.min(n - 1, i))) * step});
  const leave = () => update({cursor: null});
  const plot = canvas(width, {
    tabindex: 0, role: 'img', 'aria-label': description, onpointerleave: leave, onblur: leave,
    onpointermove(event) {
      const box = event.currentTarget.getBoundingClientRect();
      point(Math.floor((event.clientX - box.left) / box.width * width) - (width - n));
    },
    onkeydown(event) {
      const move = {ArrowLeft: -1, ArrowRight: 1}[event.key];
      if (move) point(at < 0 ? n - 1 : at + move);
    },
  }, h('path.grid', {d: `M0 0H${width}M0 ${height / 2}H${width}`}), shapes(width), at >= 0 && h('rect.cursor', {x: width - n + at, width: 1, height}));
  return h('figure.chart', {},
    h('figcaption', {}, h('h2', {}, title), h('span.legend', {}, at >= 0 && h('time', {}, format.clock(end - (n - 1 - at) * step)), legend(at))),
    h('div.scale', {}, [top, top / 2].map(value => h('span', {}, label(value))), h('span', {}, '0')),
    plot,
    h('div.times', {}, [1, 0.5, 0].map(back => h('span', {}, format.clock(end - back * width * step)))));
}

export function trafficChart(history) {
  const layers = stacked(history);
  const top = ceiling(Math.max(0, ...layers.at(-1)));
  const tripped = (history.circuit ?? []).map(circuit => circuit === 'closed' ? 0 : 1);
  return chart(history, {
    title: 'Calls a second', top, label: format.rate, description: summary(history),
    shapes: width => [area('path.tripped', tripped, 1, width), trafficAreas(layers, top, width)],
    legend: at => [
      outcomes.toReversed().map(o => h(`span.key.${o}`, {}, at >= 0 && `${format.rate(history[o][at] / history.step_seconds)} `, labels[o])),
      tripped.includes(1) && h('span.key.tripped', {}, `circuit ${at < 0 ? 'open' : history.circuit[at]}`),
    ],
  });
}

export function latencyChart(history) {
  const values = history.p99_ms ?? [];
  const worst = Math.max(0, ...values);
  const top = ceiling(worst);
  return chart(history, {
    title: 'Latency, 99th percentile', top, label: format.duration, description: `At worst ${format.duration(worst)}`,
    shapes: width => area('path.latency', values, top, width),
    legend: at => at >= 0 && h('span', {}, values[at] ? format.duration(values[at]) : 'nothing ran'),
  });
}
