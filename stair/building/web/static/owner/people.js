// Inviting workers, and following their work.

import { button, field, form, h, note, percent, refresh, section, table, toast } from "../dom.js";
import { get, post } from "../server.js";

const OWNER = 1;

function linkBox(secret) {
  const box = h("input.link", { readOnly: true, value: new URL(`/${secret}/`, location), ariaLabel: "Secret link" });
  const copy = () => {
    box.select();
    document.execCommand("copy"); // navigator.clipboard exists only on this machine or over HTTPS
    toast("The link is copied.");
  };
  return h("div.pair", box, button("Copy", copy));
}

function testResult({ id, admitted, attempts, score }) {
  if (id === OWNER || (admitted && score === null)) return "–";
  return attempts ? `${admitted ? "Passed" : "Failed"}, ${percent(score, 1)}` : "Not taken";
}

function actions(person, allowedAttempts) {
  const action = (text, name, question) =>
    button(text, async () => {
      if (question && !confirm(question)) return;
      const { secret } = await post(`owner/people/${person.id}/${name}`);
      if (person.id === OWNER) location.pathname = `/${secret}/`;
      else refresh();
    });
  return h(
    "div.actions",
    !person.admitted && person.attempts >= allowedAttempts && action("Allow a retry", "retry"),
    action("New link", "renew", person.secret && `The present link of ${person.name} will stop working.`),
    person.secret && person.id !== OWNER && action("Remove", "remove", `Remove ${person.name}? Their votes stay.`),
  );
}

export async function peoplePage() {
  const { people, attempts } = await get("owner/people");
  const name = h("input", { required: true, maxLength: 100, pattern: ".*\\S.*", autocomplete: "off" });
  const invite = () => post("owner/people", name.value).then(refresh);
  const row = (person) => [
    person.name,
    person.id === OWNER ? "This page's address" : person.secret ? linkBox(person.secret) : "Removed",
    testResult(person),
    person.labels,
    person.checks,
    person.films,
    percent(person.upheld, person.judged),
    actions(person, attempts),
  ];
  const local = ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname);
  return [
    section(
      "Invite a worker",
      note("Send each worker their own link. Whoever has it can vote in their name."),
      local &&
        h(
          "p.notice",
          "These links work on this computer only. For others, start the server with ",
          h("code", "--host"),
          " and this computer's network address.",
        ),
      form(invite, ".row", field("Name", name), h("button.primary", "Invite")),
    ),
    section(
      "People",
      table(["Name", "Link", "Test", "Labels", "Checks", "Videos", "Agreement", ""], people.map(row)),
      note("Agreement is the share of a person's labels and checks that match the final result."),
    ),
  ];
}
