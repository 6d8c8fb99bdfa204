// Writing the guidelines, and setting the numbers.

import { field, form, h, note, section, toast } from "../dom.js";
import { get, me, post } from "../server.js";

const NUMBERS = [
  ["labels_per_worker", "Labels that a worker chooses from", 1, 10],
  ["checks", "Checks of each label, by other people", 0, 9],
  ["pass_percent", "Right answers needed in the test, in percent", 1, 100],
  ["attempts", "Attempts at the test", 1, 100],
];

const saved = () => toast("Saved.");
const change = async (values) => post("owner/settings", { ...(await get("owner/settings")), ...values }).then(saved);

function classRow({ id, name, description }) {
  const onchange = () =>
    nameBox.reportValidity() &&
    post(`owner/classes/${id}`, { name: nameBox.value, description: textBox.value }).then(saved);
  const nameBox = h("input", { value: name, required: true, maxLength: 100, ariaLabel: "Name", onchange });
  const textBox = h("textarea", {
    value: description,
    rows: 1,
    maxLength: 2000,
    placeholder: "What counts, and what does not",
    ariaLabel: `Description of ${name}`,
    onchange,
  });
  return h("div.class", nameBox, textBox);
}

export function guidelinesPage() {
  const text = h("textarea", { value: me.guidelines, rows: 9, maxLength: 20000, ariaLabel: "Guidelines" });
  text.onchange = () => change({ guidelines: text.value });
  return [
    section(
      "Guidelines",
      note("Workers read these before their test. Each box here is saved when you leave it."),
      text,
    ),
    section(
      "Classes",
      note("To add or remove a class, start the server again with ", h("code", "--classes"), "."),
      me.classes.map(classRow),
    ),
  ];
}

export async function settingsPage() {
  const settings = await get("owner/settings");
  const inputs = NUMBERS.map(([name, , min, max]) =>
    h("input", { type: "number", name, min, max, required: true, value: settings[name] }),
  );
  const save = () => change(Object.fromEntries(inputs.map((input) => [input.name, input.valueAsNumber])));
  return h(
    "section.card.prose",
    h("h2", "Settings"),
    note("A label is accepted if more than half of its checks confirm it. A change does not affect clips that are already decided."),
    form(
      save,
      ".stack",
      inputs.map((input, index) => field(NUMBERS[index][1], input)),
      h("button.primary", "Save"),
    ),
  );
}
