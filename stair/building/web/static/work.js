// Labelling and checking. The next clip starts before the server has answered; answers are sent in order, until stored.

import { count, fill, h, note, toast } from "./dom.js";
import { Player } from "./player.js";
import { me, post, Refusal } from "./server.js";

const RETRY_MS = 2000;
const POLL_MS = 4000;

// These outlive a page, so that leaving one loses no answer.
let outbox = Promise.resolve();
let unsaved = 0;

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

function inTurn(job) {
  const done = outbox.then(job);
  outbox = done.catch(() => {});
  return done;
}

async function insist(path, content) {
  for (;;) {
    try {
      return await post(path, content);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      toast(`${error.message} Your answers will be sent again: keep this page open.`, "error");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function workPage(kind, signal) {
  let tasks = [];
  let undoing = false;
  const answered = [];

  const nothingLeft = [
    h("h2", `Nothing to ${kind} right now`),
    note("New clips appear here by themselves."),
    kind === "label"
      ? h("a.button", { href: "#check" }, "Check labels")
      : h("a.button", { href: "#label" }, "Label clips"),
    me.owner
      ? h("a.button", { href: "#progress" }, "See the progress, and export")
      : h("a.button", { href: "#film" }, "Film an action"),
  ];

  function draw() {
    if (signal.aborted) return;
    player.show(tasks, answered.at(-1), unsaved ? note("Saving…") : nothingLeft);
    fill(player.status, `${count(answered.length, "answer")} · ${unsaved ? "saving…" : "all saved"}`);
  }

  /** Take the server's list of this person's tasks, keeping the clip on show in front. */
  function accept(held, front = tasks[0]) {
    const open = held.filter(({ id }) => !answered.some((task) => task.id === id));
    tasks = open.sort((a, b) => (b.id === front?.id) - (a.id === front?.id));
  }

  const poll = () => inTurn(async () => signal.aborted || accept(await post(`${kind}/tasks`))).finally(draw);

  async function send(path, content, stored, refused) {
    unsaved += 1;
    draw();
    try {
      await inTurn(async () => stored(await insist(`${kind}/${path}`, content)));
    } catch (error) {
      toast(error.message, "error");
      refused();
      poll();
    } finally {
      unsaved -= 1;
      draw();
    }
  }

  function answer(task, label) {
    if (undoing) return;
    answered.push(task);
    tasks = tasks.filter(({ id }) => id !== task.id);
    const forget = () => answered.includes(task) && answered.splice(answered.indexOf(task), 1);
    send("answer", { task: task.id, label }, accept, forget);
  }

  async function undo() {
    const task = answered.at(-1);
    if (!task || undoing) return;
    undoing = true;
    const stored = (held) => {
      if (answered.at(-1) === task) answered.pop();
      accept(held, task);
    };
    await send("undo", { task: task.id }, stored, () => {});
    undoing = false;
  }

  const player = new Player({ kind, answer, undo, signal });
  const timer = setInterval(() => tasks.length || unsaved || document.hidden || poll(), POLL_MS);
  addEventListener("pagehide", () => post("leave"), { signal });
  signal.onabort = () => {
    clearInterval(timer);
    inTurn(() => post("leave"));
  };
  await poll();
  return player.element;
}
