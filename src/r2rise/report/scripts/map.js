// Every episode at once. A click opens a frame, a drag with the mouse zooms in, and a double click zooms out.

import { visit } from "#address";
import { clamp, ticks } from "#dom";
import { Painter } from "#strips";

const MARGIN = { left: 44, bottom: 22 };
const DRAG_PIXELS = 6;
const DOUBLE_CLICK_MILLISECONDS = 250;

export class EpisodeMap {
  constructor(model, { map, zoomBox, zoomOut }) {
    Object.assign(this, { model, canvas: map, zoomBox, zoomOut, current: null });
    const longest = model.episodes.frames.reduce((a, b) => Math.max(a, b));
    this.whole = { frames: [0, longest], episodes: [0, model.episodeCount] };
    this.#zoom(this.whole);
    zoomOut.onclick = () => this.#zoom(this.whole);
    map.onpointerdown = (event) => this.#press(event);
    map.onpointermove = (event) => this.#drag(event);
    map.onpointerup = (event) => this.#release(event);
    map.onclick = (event) => this.#click(event);
    map.ondblclick = () => this.#doubleClick();
    new ResizeObserver(() => this.draw()).observe(map);
  }

  mark(stretch) {
    if (stretch === this.current) return;
    this.current = stretch;
    this.draw();
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const painter = new Painter(this.model);
    const context = painter.begin(this.canvas);
    const { frames, episodes } = this.shown;
    const { width, height } = this.#plot;
    const x = (frame) => MARGIN.left + (width * (frame - frames[0])) / (frames[1] - frames[0]);
    const y = (episode) => (height * (episode - episodes[0])) / (episodes[1] - episodes[0]);
    const gap = y(1) - y(0) >= 7 ? 1 : 0;
    for (let episode = episodes[0]; episode < episodes[1]; episode++) {
      const top = Math.floor(y(episode));
      painter.strip(episode, x, top, Math.max(1, Math.floor(y(episode + 1)) - top - gap));
    }
    if (this.current !== null) {
      const [episode, start, stop] = ["episode", "start", "stop"].map(
        (name) => this.model.stretches[name][this.current],
      );
      Object.assign(context, { strokeStyle: painter.ink, lineWidth: 2 });
      context.strokeRect(x(start) - 1, y(episode) - 1, x(stop) - x(start) + 2, y(1) - y(0) + 1);
    }
    context.clearRect(0, 0, MARGIN.left - 2, height + 2);
    context.clearRect(0, height + 2, this.canvas.clientWidth, MARGIN.bottom);
    const font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    Object.assign(context, { font, fillStyle: painter.colour("muted"), textAlign: "right", textBaseline: "middle" });
    for (const episode of ticks(...episodes, 10))
      context.fillText(episode, MARGIN.left - 6, Math.max(6, y(episode + 0.5)));
    context.textAlign = "center";
    for (const frame of ticks(...frames, width / 90)) context.fillText(frame, x(frame), height + 12);
  }

  get #plot() {
    return { width: this.canvas.clientWidth - MARGIN.left, height: this.canvas.clientHeight - MARGIN.bottom };
  }

  #placeOf({ offsetX, offsetY }) {
    const along = ([low, high], share) => clamp(Math.floor(low + share * (high - low)), low, high - 1);
    return {
      frame: along(this.shown.frames, (offsetX - MARGIN.left) / this.#plot.width),
      episode: along(this.shown.episodes, offsetY / this.#plot.height),
    };
  }

  #zoom(shown) {
    this.shown = shown;
    this.zoomOut.hidden = shown === this.whole;
    this.draw();
  }

  #press(event) {
    this.dragged = false;
    // A finger scrolls the page instead.
    if (event.pointerType !== "mouse" || event.button) return;
    this.pressed = { offsetX: event.offsetX, offsetY: event.offsetY };
    this.canvas.setPointerCapture(event.pointerId);
  }

  #drag({ offsetX, offsetY }) {
    if (!this.pressed) return;
    const [width, height] = [offsetX - this.pressed.offsetX, offsetY - this.pressed.offsetY];
    this.dragged ||= Math.hypot(width, height) > DRAG_PIXELS;
    this.zoomBox.hidden = !this.dragged;
    Object.assign(this.zoomBox.style, {
      left: `${Math.min(offsetX, this.pressed.offsetX)}px`,
      top: `${Math.min(offsetY, this.pressed.offsetY)}px`,
      width: `${Math.abs(width)}px`,
      height: `${Math.abs(height)}px`,
    });
  }

  #release(event) {
    if (this.dragged) {
      const [a, b] = [this.#placeOf(this.pressed), this.#placeOf(event)];
      const span = (name) => [Math.min(a[name], b[name]), Math.max(a[name], b[name]) + 1];
      this.#zoom({ frames: span("frame"), episodes: span("episode") });
    }
    this.pressed = null;
    this.zoomBox.hidden = true;
  }

  #click(event) {
    if (this.dragged || event.detail > 1) return;
    const { episode, frame } = this.#placeOf(event);
    this.addressBefore = location.hash;
    if (frame >= this.model.episodes.frames[episode]) return;
    const link = this.model.link(episode, frame);
    this.waitingClick = setTimeout(() => visit(link), DOUBLE_CLICK_MILLISECONDS);
  }

  #doubleClick() {
    clearTimeout(this.waitingClick);
    // A slow double click's first half has already selected something.
    if (location.hash !== this.addressBefore) visit(this.addressBefore, { replace: true });
    this.#zoom(this.whole);
  }
}
