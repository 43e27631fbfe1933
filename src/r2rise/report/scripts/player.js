// Plays one episode from start to end, over a timeline of its stretches.

import { remember } from "#address";
import { clamp, number } from "#dom";
import { Film } from "#film";
import { Painter } from "#strips";
import { Traces } from "#traces";
import { Verdicts } from "#verdicts";

export class Player {
  /** `onStretch` hears which stretch the playhead is in. */
  constructor(model, parts, onStretch) {
    Object.assign(this, { model, parts, onStretch, episode: null, playing: false });
    this.film = new Film(parts.video);
    this.traces = new Traces(model, parts);
    this.verdicts = new Verdicts(model, parts);
    parts.play.onclick = () => (this.playing ? this.#stopAt(this.frame) : this.#play());
    parts.stepBack.onclick = () => this.#stopAt(this.frame - 1);
    parts.stepOn.onclick = () => this.#stopAt(this.frame + 1);
    parts.scrubber.oninput = () => {
      this.pause();
      this.#moveTo(parts.scrubber.valueAsNumber);
    };
    parts.scrubber.onchange = () => this.#stopAt(parts.scrubber.valueAsNumber);
    new ResizeObserver(() => this.#drawTimeline()).observe(parts.timeline);
  }

  open(episode, frame) {
    const { model, parts } = this;
    const film = model.recording.films[episode];
    this.pause();
    if (episode !== this.episode) this.film.load(film);
    this.episode = episode;
    this.last = model.episodes.frames[episode] - 1;
    parts.scrubber.max = this.last;
    parts.title.textContent = `Episode ${episode}`;
    const total = model.episodes.return?.[episode];
    const about = [Number.isFinite(total) && `return ${number(total)}`, model.groupOf(episode)];
    parts.about.textContent = about.filter(Boolean).join(" · ");
    parts.noFilm.hidden = Boolean(film);
    this.#drawTimeline();
    this.traces.open(episode, Math.min(frame, this.last));
    this.#moveTo(frame);
  }

  pause() {
    this.playing = false;
    this.parts.play.ariaLabel = "Play";
    cancelAnimationFrame(this.request);
  }

  draw() {
    this.#drawTimeline();
    this.verdicts.draw();
  }

  #play() {
    this.playing = true;
    this.parts.play.ariaLabel = "Pause";
    let position = this.frame < this.last ? this.frame : 0;
    let before = null;
    const advance = (now) => {
      position += ((now - (before ?? now)) / 1000) * this.model.recording.fps * Number(this.parts.speed.value);
      before = now;
      if (position >= this.last) return this.#stopAt(this.last);
      if (Math.floor(position) !== this.frame) this.#moveTo(Math.floor(position));
      this.request = requestAnimationFrame(advance);
    };
    this.request = requestAnimationFrame(advance);
  }

  #stopAt(frame) {
    this.pause();
    this.#moveTo(frame);
    remember(this.model.link(this.episode, this.frame));
  }

  #moveTo(frame) {
    const { parts } = this;
    this.frame = clamp(frame, 0, this.last);
    parts.scrubber.value = this.frame;
    parts.timeline.parentNode.style.setProperty("--playhead", `${(100 * (this.frame + 0.5)) / (this.last + 1)}%`);
    parts.counter.textContent = `frame ${this.frame} of ${this.last}`;
    const pictured = this.film.show(this.frame);
    parts.pictured.textContent = this.film.film?.every > 1 ? `picture of frame ${pictured}` : "";
    this.traces.moveTo(this.frame);
    const stretch = this.model.stretchAt(this.episode, this.frame);
    this.verdicts.show(this.episode, stretch);
    this.onStretch(stretch);
  }

  #drawTimeline() {
    const { timeline } = this.parts;
    if (this.episode === null || !timeline.clientWidth) return;
    const painter = new Painter(this.model);
    painter.begin(timeline);
    painter.strip(this.episode, (frame) => (timeline.clientWidth * frame) / (this.last + 1), 0, timeline.clientHeight);
  }
}
