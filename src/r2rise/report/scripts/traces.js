// An episode's actions and state: a chart for each dimension, on its own scale, with the policies' actions beside.

import { clamp, element, number, range, ticks } from "#dom";
import { unpack } from "#packing";

const AT_FIRST = 4;
const FEWEST_FRAMES = 60;

export class Traces {
  constructor(model, { traces, traceZoom, traceMore, traceAxis, traceTools }) {
    Object.assign(this, { model, root: traces, traceMore, traceAxis, traceTools, charts: [] });
    traceZoom.onchange = () => {
      this.wholeEpisode = traceZoom.checked;
      this.#draw();
    };
    traceMore.onclick = () => {
      this.all = !this.all;
      this.#draw();
    };
  }

  async open(episode, frame) {
    const { recording, view } = this.model;
    const packed = recording.traces[episode];
    const opening = Symbol();
    Object.assign(this, { opening, episode, frame, dimensions: null });
    const [rows, ...policies] = packed
      ? await Promise.all([packed, ...(view.predicted[episode] ?? [])].map(unpack))
      : [];
    if (this.opening !== opening) return;
    this.traceTools.hidden = !packed;
    this.every = packed?.every;
    if (packed) {
      const dimensions = recording.dimensions.map((dimension, i) => ({
        ...dimension,
        values: rows[i],
        predicted: dimension.role === "action" ? policies.map((policy) => policy[i]) : [],
      }));
      this.dimensions = this.#inOrder(dimensions);
    }
    this.#draw();
  }

  moveTo(frame) {
    this.frame = frame;
    if (!this.dimensions) return;
    if (frame < this.window[0] || frame >= this.window[1]) return this.#draw();
    const { start, stop } = this.model.stretches;
    const stretch = this.model.stretchAt(this.episode, frame);
    for (const [name, at] of Object.entries({
      "--playhead": frame + 0.5,
      "--from": start[stretch],
      "--to": stop[stretch],
    })) {
      this.root.style.setProperty(name, `${this.#percent(at)}%`);
    }
    for (const { dimension, readout } of this.charts) {
      const value = dimension.values[Math.floor(frame / this.every)];
      readout.textContent = dimension.choices ? dimension.choices[value] : number(value);
    }
  }

  /** Some actions, by how far the policies would have strayed in this stretch, then state that Why names or that moves. */
  #inOrder(dimensions) {
    const stretch = this.model.stretchAt(this.episode, this.frame);
    const points = this.#points(this.model.stretches.start[stretch], this.model.stretches.stop[stretch]);
    const total = (value) => points.reduce((sum, i) => sum + (value(i) || 0), 0);
    const movement = ({ values, spread }) => total((i) => Math.abs(values[i] - values[i - 1])) / spread;
    const stray = ({ values, predicted, spread }) => total((i) => Math.abs(values[i] - predicted.at(-1)?.[i])) / spread;
    const named = (dimension) => (movement(dimension) && this.model.view.relevance[dimension.index]) || 0;
    const sorted = (role, weight) =>
      dimensions
        .filter((each) => each.role === role)
        .sort((a, b) => weight(b) - weight(a) || movement(b) - movement(a));
    const [actions, state] = [sorted("action", stray), sorted("state", named)];
    const leading = Math.max(AT_FIRST / 2, AT_FIRST - state.length);
    const first = actions.splice(0, leading);
    first.push(...state.splice(0, AT_FIRST - first.length));
    return [...first, ...actions, ...state];
  }

  #points(start, stop) {
    return range(Math.floor(start / this.every), Math.ceil(stop / this.every));
  }

  #percent(frame) {
    return clamp((100 * (frame - this.window[0])) / (this.window[1] - this.window[0]), 0, 100);
  }

  #draw() {
    if (!this.dimensions) {
      this.traceAxis.replaceChildren();
      this.root.replaceChildren(
        element("p", { class: "note" }, "This episode's traces were left out, to keep the page small."),
      );
      return;
    }
    const { episodes, stretches } = this.model;
    const [length, stretch] = [episodes.frames[this.episode], this.model.stretchAt(this.episode, this.frame)];
    const near = Math.max(FEWEST_FRAMES * this.every, 3 * (stretches.stop[stretch] - stretches.start[stretch]));
    const width = this.wholeEpisode ? length : Math.min(length, near);
    const start = clamp(this.frame - Math.floor(width / 3), 0, length - width);
    this.window = [start, start + width];
    this.charts = this.dimensions.slice(0, this.all ? undefined : AT_FIRST).map((dimension) => this.#chart(dimension));
    this.root.replaceChildren(...this.charts.map(({ node }) => node));
    const tick = (frame) => element("span", { style: `left: ${this.#percent(frame + 0.5)}%` }, `${frame}`);
    this.traceAxis.replaceChildren(...ticks(...this.window, 6).map(tick));
    this.traceMore.hidden = this.dimensions.length <= AT_FIRST;
    this.traceMore.textContent = this.all ? "Show fewer" : `Show all ${this.dimensions.length}`;
    this.moveTo(this.frame);
  }

  #chart(dimension) {
    const points = this.#points(...this.window);
    const series = [dimension.values, ...dimension.predicted];
    const { labels, paths } = dimension.choices ? this.#lanes(dimension, series, points) : this.#lines(series, points);
    const viewBox = `${this.window[0]} 0 ${this.window[1] - this.window[0]} 1`;
    const drawn = paths.map((d, i) => element("path", { d, class: `series-${i}` }));
    const readout = element("output");
    const node = element(
      "figure",
      { class: dimension.choices ? "trace lanes" : "trace", style: `--lanes: ${labels.length}` },
      element(
        "figcaption",
        {},
        element("span", {}, dimension.name),
        element("small", {}, dimension.name.startsWith(dimension.role) ? "" : dimension.role),
        readout,
      ),
      element("div", { class: "scale" }, ...labels.map((label) => element("span", { title: label }, label))),
      element("div", { class: "plot" }, element("svg", { viewBox, preserveAspectRatio: "none" }, ...drawn)),
    );
    return { dimension, node, readout };
  }

  #lines(series, points) {
    const shown = series.flatMap((values) => points.map((i) => values[i])).filter(Number.isFinite);
    const [low, high] = [Math.min(...shown), Math.max(...shown)];
    const y = (value) => (high > low ? 0.92 - (0.84 * (value - low)) / (high - low) : 0.5);
    const line = (values) =>
      points.filter((i) => Number.isFinite(values[i])).map((i) => `${i * this.every + 0.5},${y(values[i]).toFixed(3)}`);
    // The last step gives a lone point some length.
    const paths = series.map(line).map((steps) => (steps.length ? `M${steps.join("L")}h0.01` : ""));
    return { labels: high > low ? [number(high), number(low)] : [number(low)], paths };
  }

  /** A discrete action has no scale: each choice gets a lane, in which each series has a line of its own. */
  #lanes(dimension, series, points) {
    const used = [...new Set(series.flatMap((values) => [...values]))].filter(Number.isFinite).sort((a, b) => a - b);
    const y = (value, k) => (used.indexOf(value) + [0.3, 0.66, 0.86][k]) / used.length;
    const paths = series.map((values, k) =>
      points.map((i) => `M${i * this.every},${y(values[i], k).toFixed(3)}h${this.every}`).join(""),
    );
    return { labels: used.map((choice) => dimension.choices[choice]), paths };
  }
}
