// Choosing the page. A page is a function that returns its content, and gets a signal that aborts when it is left.

import { fill, h, toast } from "./dom.js";
import { examPage, startPage } from "./exam.js";
import { filmPage } from "./film.js";
import { guidelines } from "./guidelines.js";
import { clipsPage } from "./owner/clips.js";
import { droppedPage } from "./owner/dropped.js";
import { peoplePage } from "./owner/people.js";
import { progressPage } from "./owner/progress.js";
import { guidelinesPage, settingsPage } from "./owner/settings.js";
import { get, me, ServerError } from "./server.js";
import { workPage } from "./work.js";

const WORK = {
  label: ["Label", (signal) => workPage("label", signal)],
  check: ["Check", (signal) => workPage("check", signal)],
  film: ["Film", filmPage],
};
const NEWCOMER = { start: ["Guidelines", startPage], test: ["Test", examPage] };
const WORKER = { ...WORK, guidelines: ["Guidelines", () => h("section.card.prose", guidelines())] };
const OWNER = {
  progress: ["Progress", progressPage],
  ...WORK,
  clips: ["Clips", clipsPage],
  dropped: ["Dropped", droppedPage],
  people: ["People", peoplePage],
  guidelines: ["Guidelines", guidelinesPage],
  settings: ["Settings", settingsPage],
};

let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  Object.assign(me, await get("me"));
  if (signal.aborted) return;
  const pages = me.owner ? OWNER : me.admitted ? WORKER : NEWCOMER;
  const [asked, argument] = location.hash.slice(1).split("/");
  const current = Object.hasOwn(pages, asked) ? asked : Object.keys(pages)[0];
  const [title, page] = pages[current];
  const content = await page(signal, argument);
  if (signal.aborted) return;

  const link = ([name, [text]]) => h("a", { href: `#${name}`, ariaCurrent: name === current ? "page" : null }, text);
  fill(document.querySelector("nav"), Object.entries(pages).map(link));
  document.querySelector("nav [aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
  fill(document.getElementById("project"), me.project);
  fill(document.getElementById("person"), me.name);
  fill(document.querySelector("main"), content);
  document.activeElement.blur(); // or Enter and Space would follow the link again
  document.title = `${title} · ${me.project}`;
}

addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message, "error");
  if (event.reason instanceof ServerError) event.preventDefault(); // no fault of the page's
});
addEventListener("hashchange", show);
addEventListener("refresh", show);
show();
