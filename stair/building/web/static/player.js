// A clip with its question and the keys to answer it: the paper's Figure 1.

import { button, fill, h, toast } from "./dom.js";
import { showGuidelines } from "./guidelines.js";
import { Screen } from "./screen.js";
import { className, classOf } from "./server.js";

const DIGITS = "1234567890";
const folded = (text) => text.normalize("NFKC").toLowerCase();

export class Player {
  #task;
  #keys = {}; // of the answers on show
  #search = h("input", { type: "search", placeholder: "/ Search", ariaLabel: "Search the labels" });
  #question = h("div.question");
  #choices = h("div.choices");
  #empty = h("div.empty");
  #work;
  status = h("span.status");

  /** `answer(task, label)` gets null for "not applicable", and for "no" in a check. */
  constructor({ kind, answer, undo, signal }) {
    Object.assign(this, { kind, answer, screen: new Screen(signal) });
    const { screen } = this;
    const help = () => showGuidelines(this.#task?.offered);
    const tool = (key, text, action) => button([h("kbd", key), text], action);
    this.#work = h("div.work", { hidden: true }, screen.element, h("div.panel", this.#question, this.#choices));
    const replay = () => screen.replay();
    const tools = [
      tool("Z", "Undo", undo),
      tool("R", "Replay", replay),
      screen.speedButton,
      tool("G", "Guidelines", help),
    ];
    this.element = h("div.player", this.#work, this.#empty, h("div.tools", tools, this.status));
    this.element.onclick = ({ target }) => target.closest("button")?.blur(); // or Space would press it again
    this.#search.oninput = () => this.#drawChoices();

    const keys = {
      z: undo,
      backspace: undo,
      r: replay,
      " ": () => screen.pause(),
      "-": () => screen.changeSpeed(-1),
      "+": () => screen.changeSpeed(1),
      "=": () => screen.changeSpeed(1),
      g: help,
      "/": () => this.#search.focus(),
      escape: () => this.#search.blur(), // keeps what was found, for the digits to choose from
    };
    addEventListener("keydown", (event) => this.#press(event, keys), { signal });
  }

  /** Ask the first of `tasks`, and load the clips of the others and of `previous`. With no task, show `otherwise`. */
  show(tasks, previous, otherwise) {
    const [task, ...next] = tasks;
    this.#work.hidden = !task;
    this.#empty.hidden = Boolean(task);
    if (!task) fill(this.#empty, otherwise);
    this.screen.show(
      task?.clip,
      [...next, previous].filter(Boolean).map(({ clip }) => clip),
    );
    if (task?.id === this.#task?.id) return;
    if (task && this.#task && this.kind !== "test" && String(task.offered) !== String(this.#task.offered)) {
      toast(this.kind === "check" ? `Now checking: ${className(task.offered[0])}` : "You have other labels now.");
    }
    this.#task = task;
    this.#keys = {};
    if (!task) return;
    this.#search.value = "";
    this.#search.blur();
    this.#drawQuestion();
    this.#drawChoices();
  }

  #drawQuestion() {
    const { offered } = this.#task;
    if (this.kind === "check") {
      const { description } = classOf(offered[0]);
      fill(
        this.#question,
        h("h2", "Is this label right?"),
        h("p.claim", className(offered[0])),
        h("p.note.written", description),
      );
    } else {
      fill(this.#question, h("h2", "What does the clip show?"), offered.length > DIGITS.length && this.#search);
    }
  }

  #drawChoices() {
    const task = this.#task;
    this.#keys = {};
    const choice = (key, text, label, look = "") => {
      const action = () => this.screen.ready && this.answer(task, label);
      if (key) this.#keys[key.toLowerCase()] = action;
      const title = label && classOf(label).description;
      return h(
        `button.choice${look}`,
        { type: "button", onclick: action, title: title ?? "" },
        h("kbd", key),
        h("span", text),
      );
    };
    if (this.kind === "check") {
      fill(this.#choices, h("div.labels", choice("Y", "Yes", task.offered[0], ".yes"), choice("N", "No", null, ".no")));
      return;
    }
    const found = task.offered.filter((id) => folded(className(id)).includes(folded(this.#search.value)));
    const labels = found.map((id, index) => choice(DIGITS[index], className(id), id));
    fill(this.#choices, h("div.labels", labels), choice("N", "Not applicable", null, ".none"));
  }

  #press(event, keys) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (document.querySelector("dialog[open]")) return;
    let key = event.code.match(/^Digit(\d)$/)?.[1]; // by position: a French keyboard's digits need Shift
    if (event.key === "/" || !key) key = event.key.toLowerCase();
    if (event.target === this.#search) {
      if (key === "enter") key = "1";
      else if (key !== "escape") return;
    }
    const action = this.#keys[key] ?? keys[key];
    if (!action || (key === " " && event.target.closest("button"))) return;
    event.preventDefault();
    if (!event.repeat) action(); // a key that is held down must not answer for clips that nobody saw
  }
}
