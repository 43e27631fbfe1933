// An episode's pictures, shown a frame at a time. The player keeps the time, and the video only seeks.

import { videoAddress } from "#packing";

// Smoothing a picture this small would wipe out a ball of one pixel.
const SMALL_HEIGHT = 128;

export class Film {
  constructor(video) {
    this.video = video;
    video.onloadeddata = () => {
      video.classList.toggle("small", video.videoHeight <= SMALL_HEIGHT);
      this.#seek();
    };
    video.onseeked = () => this.#seek();
  }

  /** `film` is { video, every, rate }, or undefined for an episode without pictures. */
  load(film) {
    URL.revokeObjectURL(this.video.src);
    Object.assign(this, { film, sought: null });
    this.video.hidden = !film;
    if (film) this.video.src = videoAddress(film.video);
    else this.video.removeAttribute("src");
  }

  /** Gives the frame whose picture is shown: a film may hold only every few. */
  show(frame) {
    if (!this.film) return frame;
    this.picture = Math.floor(frame / this.film.every);
    this.#seek();
    return this.picture * this.film.every;
  }

  #seek() {
    const { video, film, picture } = this;
    if (!film || video.seeking || video.readyState < video.HAVE_CURRENT_DATA || picture === this.sought) return;
    this.sought = picture;
    video.currentTime = (picture + 0.5) / film.rate;
  }
}
