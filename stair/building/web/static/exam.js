// A newcomer's way in: the guidelines, then the test on them.

import { button, count, fill, h, note, percent, refresh, toast } from "./dom.js";
import { guidelines } from "./guidelines.js";
import { Player } from "./player.js";
import { get, me, post } from "./server.js";

const AHEAD = 4;

async function handIn(answers) {
  await post("test", answers);
  const { admitted, score } = await get("me");
  if (admitted && score !== null) toast(`You passed, with ${percent(score, 1)} right.`);
  history.replaceState(null, "", admitted ? "#label" : "#start");
  refresh();
}

function invitation() {
  if (me.attempts_left <= 0) return note("You have no attempt at the test left. Ask the project's owner for another.");
  if (!me.test_length) return button("I have read the guidelines", () => handIn({}), ".primary");
  const terms = `The test has ${count(me.test_length, "clip")}, and you need ${me.pass_percent}% right.`;
  return [
    note(`${terms} You have ${count(me.attempts_left, "attempt")} left.`),
    h("a.button.primary", { href: "#test" }, "Take the test"),
  ];
}

export function startPage() {
  const failed =
    me.score !== null && h("p.notice", `You had ${percent(me.score, 1)} right, which is not enough to pass.`);
  return h("section.card.prose", failed, guidelines(), invitation());
}

export async function examPage(signal) {
  const questions = await get("test");
  if (!questions.length || me.attempts_left <= 0) return startPage();
  const given = [];

  const finish = () => handIn(Object.fromEntries(questions.map(({ clip }, index) => [clip, given[index]])));
  const last = [
    h("h2", "That was the last clip"),
    note("You can still undo your answers."),
    button("Submit", finish, ".primary"),
  ];

  function draw() {
    player.show(questions.slice(given.length, given.length + AHEAD), questions[given.length - 1], last);
    fill(player.status, `Test: ${given.length} of ${questions.length} answered`);
  }

  const player = new Player({
    kind: "test",
    answer: (_, label) => draw(given.push(label)),
    undo: () => draw(given.pop()),
    signal,
  });
  draw();
  return player.element;
}
