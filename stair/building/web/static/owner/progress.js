// How far the project is.

import { count, h, note, number, percent, section, table } from "../dom.js";
import { get, me } from "../server.js";

export const STATES = {
  accepted: "Accepted",
  checking: "To check",
  open: "To label",
  rejected: "Rejected",
  none: "Not applicable",
};

const link = (href, text) => h("a", { href }, text);
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function bar(counts, whole) {
  const part = (state) => {
    const element = h(`span.${state}`, { title: STATES[state] });
    element.style.width = `${(100 * (counts[state] ?? 0)) / (whole || 1)}%`;
    return element;
  };
  return h("div.bar", Object.keys(STATES).map(part));
}

function advice({ workers, checks_needed: needed, states }) {
  if (!sum(states))
    return [
      "There are no clips yet. Add some with ",
      h("code", "stair dataset cut"),
      ", or ",
      link("#film", "ask for videos"),
      ".",
    ];
  if (workers && !me.test_length)
    return ["Workers get in without a test until you ", link("#clips", "choose clips for it"), "."];
  if (workers < needed && (workers || states.checking)) {
    const team = `Each label needs ${count(needed, "check")} by other people, but you have ${count(workers, "active worker")}. `;
    return [team, link("#people", "Invite more"), ", or ", link("#settings", "ask for fewer checks"), "."];
  }
  if (!workers && states.open)
    return [link("#label", "Start labelling"), " on your own, or ", link("#people", "invite workers"), "."];
  if (!states.open && !states.checking)
    return ["Every clip is decided. Write the dataset with ", h("code", "stair dataset export"), "."];
}

export async function progressPage() {
  const progress = await get("owner/progress");
  const { states, classes, checks, confirming, disputed } = progress;
  const figure = (value, text, href, look = "") => h(`a.figure${look}`, { href }, h("strong", value), h("span", text));
  const largest = Math.max(...classes.map(([, counts]) => sum(counts)));
  const row = ([name, counts]) => [
    name.replaceAll("_", " "),
    ...["accepted", "checking", "rejected"].map((state) => counts[state] ?? 0),
    bar(counts, largest),
  ];
  const next = advice(progress);
  return [
    next && h("p.notice", next),
    section(
      count(sum(states), "clip"),
      bar(states, sum(states)),
      h(
        "div.figures",
        Object.entries(STATES).map(([state, text]) =>
          figure(number(states[state]), text, `#clips/${state}`, `.${state}`),
        ),
      ),
      note(
        `From ${count(progress.sources, "video")}. Near-copies, which are labelled last: ${number(progress.copies)}.`,
      ),
    ),
    checks > 0 &&
      section(
        "Agreement",
        h(
          "div.figures",
          figure(number(checks), "Checks", "#people"),
          figure(percent(confirming, checks), "Confirming", "#people"),
          figure(number(disputed), "Disputes", "#clips/disputed"),
        ),
      ),
    section("Classes", h("div.compact", table(["Class", "Accepted", "To check", "Rejected", ""], classes.map(row)))),
  ];
}
