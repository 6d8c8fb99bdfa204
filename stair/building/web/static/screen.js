// The video of the current task. Those of the next tasks are fetched and decoded behind it, so they start at once.

import { button, fill, h } from "./dom.js";
import { request } from "./server.js";

const SPEEDS = [0.5, 1, 1.5, 2, 3, 4];

export class Screen {
  #videos = new Map(); // by clip
  #current;
  #speed = Number(localStorage.speed) || 1;
  #position = h("progress", { value: 0, ariaHidden: "true" });
  #message = h("p.message");
  element = h("div.screen", { onclick: () => this.pause() }, this.#message, this.#position);
  speedButton = button("", () => this.changeSpeed(1, true));

  constructor(signal) {
    const draw = () => {
      this.#position.value = this.#current?.currentTime / this.#current?.duration || 0;
      if (signal.aborted) this.show(undefined, []);
      else requestAnimationFrame(draw);
    };
    draw();
    this.#apply();
  }

  /** Play `clip`, and keep only it and `others` loaded. */
  show(clip, others) {
    const wanted = clip ? [clip, ...others] : others;
    for (const [id, video] of this.#videos) {
      if (wanted.includes(id) && (id === this.#current?.clip || !video.failure)) continue;
      URL.revokeObjectURL(video.src);
      video.remove();
      video.removeAttribute("src");
      video.load(); // frees the decoder
      this.#videos.delete(id);
    }
    for (const id of wanted) if (!this.#videos.has(id)) this.#videos.set(id, this.#load(id));
    if (this.#current === this.#videos.get(clip)) return;
    if (this.#current) {
      this.#current.pause();
      this.#current.className = "";
      this.#current.currentTime = 0;
    }
    this.#current = this.#videos.get(clip);
    this.#start();
  }

  /** Whether there has been anything to see. An answer before that would be blind. */
  get ready() {
    return Boolean(this.#current?.loaded || this.#current?.failure);
  }

  pause() {
    if (this.#current?.paused) this.#start();
    else this.#current?.pause();
  }

  replay() {
    if (this.#current) this.#current.currentTime = 0;
    this.#start();
  }

  changeSpeed(step, around = false) {
    const index = SPEEDS.indexOf(this.#speed) + step;
    localStorage.speed = this.#speed = SPEEDS[around ? index % SPEEDS.length : index] ?? this.#speed;
    this.#apply();
  }

  #load(clip) {
    const video = h("video", { clip, loop: true, muted: true, playsInline: true, preload: "auto" });
    const settled = (outcome) => {
      Object.assign(video, outcome);
      if (video === this.#current) this.#start();
    };
    video.onloadeddata = () => settled({ loaded: true });
    video.onerror = () => settled({ failure: "This browser cannot play the clip." });
    // Phones ignore `preload`, so the whole file is fetched here.
    request(`clips/${clip}`)
      .then((response) => response.blob())
      .then((blob) => {
        if (this.#videos.get(clip) === video) settled({ src: URL.createObjectURL(blob) });
      })
      .catch((error) => settled({ failure: error.message }));
    this.element.prepend(video);
    return video;
  }

  #start() {
    fill(this.#message, this.#current?.failure);
    if (!this.#current) return;
    this.#current.className = "current";
    this.#apply();
    this.#current.play().catch(() => {}); // it is interrupted if the answer comes first
  }

  #apply() {
    fill(this.speedButton, h("kbd", "− +"), `Speed ${this.#speed}×`);
    if (this.#current) this.#current.defaultPlaybackRate = this.#current.playbackRate = this.#speed;
  }
}
