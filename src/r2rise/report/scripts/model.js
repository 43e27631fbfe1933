// One view's episodes and stretches (snippets, or an audit's faults and what lies between), and what is kept of them.

import { linkTo } from "#address";
import { range } from "#dom";
import { unpackColumns } from "#packing";

export class Model extends EventTarget {
  static async load(page, index) {
    const view = page.views[index];
    const [stretches, episodes] = await Promise.all([view.stretches, view.episodes].map(unpackColumns));
    return new Model(page, index, stretches, episodes);
  }

  constructor(page, index, stretches, episodes) {
    super();
    this.index = index;
    this.view = page.views[index];
    this.recording = page.recordings[this.view.recording];
    this.stretches = stretches;
    this.episodes = episodes;
    this.episodeCount = episodes.frames.length;
    this.layer = this.view.layers[0];
    // Stretches first[e] to first[e + 1] make up episode e.
    this.first = new Int32Array(this.episodeCount + 1);
    stretches.episode.forEach((episode, i) => {
      this.first[episode + 1] = i + 1;
    });
    this.keep = Uint8Array.from(stretches.keep);
    this.storageKey = `r2rise ${this.view.digest}`;
    for (const i of this.#stored()) this.keep[i] = 1 - this.keep[i];
  }

  link(episode, frame = this.episodes.focus[episode]) {
    return linkTo({ view: this.index, episode, frame });
  }

  stretchesOf(episode) {
    return range(this.first[episode], this.first[episode + 1]);
  }

  stretchAt(episode, frame) {
    return this.stretchesOf(episode).findLast((i) => this.stretches.start[i] <= frame);
  }

  frameRange(i) {
    return `${this.stretches.start[i]}–${this.stretches.stop[i] - 1}`;
  }

  groupOf(episode) {
    return this.recording.groups?.[this.episodes.group[episode]];
  }

  removedFrames(stretches) {
    const { start, stop } = this.stretches;
    return stretches.reduce((total, i) => total + (this.keep[i] ? 0 : stop[i] - start[i]), 0);
  }

  get all() {
    return range(0, this.keep.length);
  }

  get overruled() {
    return this.all.filter((i) => this.keep[i] !== this.stretches.keep[i]);
  }

  /** Keep (1) or remove (0) stretches; with no decision, go back to the study's own. */
  decide(stretches, decision = null) {
    for (const i of stretches) this.keep[i] = decision ?? this.stretches.keep[i];
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.overruled));
    } catch {
      // A browser may refuse storage; the decisions then last until the page is closed.
    }
    this.dispatchEvent(new Event("change"));
  }

  showLayer(layer) {
    this.layer = layer;
    this.dispatchEvent(new Event("change"));
  }

  #stored() {
    try {
      return JSON.parse(localStorage.getItem(this.storageKey)) ?? [];
    } catch {
      return [];
    }
  }
}
