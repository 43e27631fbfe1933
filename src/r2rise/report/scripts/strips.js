// Painting an episode as a strip of coloured stretches. The table, the map and the player's timeline all do.

const SHADES = 16;
// Below this height a row has no room for the bar that marks removed frames.
const MARKED_HEIGHT = 5;

export class Painter {
  constructor(model) {
    this.model = model;
    const style = getComputedStyle(document.body);
    this.colour = (name) => style.getPropertyValue(`--${name}`);
    const channels = (name) => [1, 3, 5].map((i) => Number.parseInt(this.colour(name).slice(i, i + 2), 16));
    const [worse, neutral, better] = ["worse", "neutral", "better"].map(channels);
    // Without signal the colours are faint, so that noise does not look like a finding.
    const strength = model.layer.faint ? 0.3 : 1;
    this.shades = Array.from({ length: 2 * SHADES + 1 }, (_, i) => {
      const end = i < SHADES ? worse : better;
      const share = strength * Math.abs(i / SHADES - 1);
      return `rgb(${neutral.map((value, k) => value + share * (end[k] - value))})`;
    });
    this.ink = this.colour("ink");
  }

  /** Clears a canvas, and sizes its pixels to the screen's. */
  begin(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    return this.context;
  }

  /** `x` turns a frame into a place on the canvas. */
  strip(episode, x, top, height) {
    const { model, context } = this;
    const { start, stop } = model.stretches;
    const bar = height >= MARKED_HEIGHT ? Math.min(4, Math.round(height / 4)) : 0;
    const coloured = height >= 12 ? height - bar - 1 : height;
    for (let i = model.first[episode]; i < model.first[episode + 1]; i++) {
      const left = Math.floor(x(start[i]));
      const width = Math.max(1, Math.floor(x(stop[i])) - left);
      const value = model.layer.column ? model.stretches[model.layer.column][i] : model.keep[i] - 1;
      context.fillStyle = this.shades[Math.round(SHADES * (1 + value))];
      context.fillRect(left, top, width, coloured);
      if (!model.keep[i]) {
        context.fillStyle = this.ink;
        context.fillRect(left, top + height - bar, width, bar);
      }
    }
  }
}
