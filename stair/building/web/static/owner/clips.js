// Every clip with its votes: for settling disputes, correcting labels and choosing the test.

import { button, clock, field, fill, h, note, select } from "../dom.js";
import { className, classOptions, post } from "../server.js";
import { gallery } from "./gallery.js";
import { STATES } from "./progress.js";

const FILTERS = { all: "All clips", disputed: "Disputed", test: "In the test", ...STATES };

function voteText({ kind, label }) {
  if (kind === "check") return label ? "yes" : "no";
  const prefix = { film: "filmed ", settle: "decided on " }[kind] ?? "";
  return prefix + (label ? className(label) : "not applicable");
}

function clipCard(first) {
  const details = h("div.details");

  function draw(clip) {
    const change = (what, value) => post(`owner/clips/${clip.id}/${what}`, value).then(draw);
    const state = clip.state === "new" ? "open" : clip.state;
    const decided = state === "accepted" || state === "none";
    const label = select([["", "Decide…"], [0, "Not applicable"], ...classOptions()], {
      value: decided ? (clip.label ?? 0) : "",
      ariaLabel: "Your decision",
      onchange: () => label.value && change("settle", Number(label.value) || null),
    });
    const inTest = h("input", {
      type: "checkbox",
      checked: clip.in_test,
      disabled: !decided,
      onchange: () => change("test", inTest.checked),
    });
    const origin = clip.source ? `${clip.source}, at ${clock(clip.start)}` : "Filmed on request";
    fill(
      details,
      h("h3", h(`span.badge.${state}`, STATES[state]), " ", clip.label && className(clip.label)),
      note(origin, clip.copy_of && " · near-copy"),
      h(
        "ul.votes",
        clip.votes.map((vote) => h("li", h("span", vote.name), h("b", voteText(vote)))),
      ),
      Boolean(clip.disputed) &&
        h(
          "div.row",
          button("The label is right", () => change("settle", clip.label)),
          button("Discard", () => change("settle", null)),
        ),
      label,
      h("label.tick", { title: decided ? "" : "Choose the right answer first" }, inTest, "Use in the test"),
    );
  }

  draw(first);
  const video = h("video", {
    src: `api/clips/${first.id}`,
    controls: true,
    loop: true,
    muted: true,
    playsInline: true,
  });
  video.onpointerenter = ({ pointerType }) => pointerType === "mouse" && video.play().catch(() => {});
  video.onpointerleave = ({ pointerType }) => pointerType === "mouse" && video.pause();
  return h("article.card", video, details);
}

export async function clipsPage(signal, argument = "all") {
  const [filter, labelId = ""] = argument.split(",");
  const onchange = () => (location.hash = `clips/${show.value},${label.value}`);
  const show = select(Object.entries(FILTERS), { value: filter, onchange });
  const label = select([["", "Any"], ...classOptions()], { value: labelId, onchange });
  return [
    h("div.row", field("Show", show), field("Label", label)),
    await gallery((last) => `owner/clips/${show.value || "all"}/after/${last}?label=${label.value}`, clipCard, "clip"),
  ];
}
