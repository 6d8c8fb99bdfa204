// The stretches that `stair dataset cut` dropped, to look at and to take back.

import { button, clock, count, field, fill, h, note, select } from "../dom.js";
import { get, post, request } from "../server.js";
import { gallery } from "./gallery.js";

function stretchCard({ id, source, start, end, reason, restorable }, signal) {
  const [stage, outcome] = [h("div.stage"), h("div")];

  /** Both of these take the server a while, and can fail if the source has moved. */
  const slow = (text, place, job) =>
    button(text, async ({ currentTarget: pressed }) => {
      pressed.disabled = true;
      try {
        fill(place, await job());
      } finally {
        pressed.disabled = false;
      }
    });

  async function look() {
    const src = URL.createObjectURL(await (await request(`owner/dropped/${id}`)).blob());
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    return h("video", { src, controls: true, autoplay: true, loop: true, muted: true, playsInline: true });
  }

  async function takeBack() {
    const { clips } = await post(`owner/dropped/${id}`);
    stage.querySelector("button")?.remove();
    return h("p.notice.good", `Restored as ${count(clips, "clip")}.`);
  }

  const still = h("img", { loading: "lazy", alt: "", src: `api/owner/dropped/${id}/still` });
  fill(stage, still, slow("▶ Play", stage, look));
  fill(outcome, restorable ? slow("Restore", outcome, takeBack) : note("Too short to restore."));
  const length = end - start;
  const time = length < 10 ? `${length.toFixed(1)} s at ${clock(start)}` : `${clock(start)} to ${clock(end)}`;
  return h(
    "article.card",
    stage,
    h("div.details", h("h3", reason), note(`${source}, ${time}`), outcome),
  );
}

export async function droppedPage(signal, argument = "") {
  const { dropped } = await get("owner/progress");
  const options = Object.entries(dropped).map(([reason, seconds]) => [
    encodeURIComponent(reason),
    `${reason} (${clock(seconds)})`,
  ]);
  const reason = select([["", "Any"], ...options], {
    value: argument,
    onchange: () => (location.hash = `dropped/${reason.value}`),
  });
  const address = (last) => `owner/dropped/after/${last}?reason=${reason.value}`;
  return [
    h("div.row", field("Reason", reason)),
    await gallery(address, (item) => stretchCard(item, signal), "part", "parts"),
  ];
}
