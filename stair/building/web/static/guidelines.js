// The owner's guidelines, as a worker reads them.

import { button, h } from "./dom.js";
import { className, classOf, me } from "./server.js";

/** With the descriptions of these classes. */
export function guidelines(ids = me.classes.map(({ id }) => id)) {
  const described = ids.filter((id) => classOf(id).description);
  return [
    h("h2", "Guidelines"),
    h("p.written", me.guidelines),
    h(
      "dl",
      described.map((id) => [h("dt", className(id)), h("dd.written", classOf(id).description)]),
    ),
  ];
}

export function showGuidelines(ids) {
  const dialog = h("dialog.prose", { onclose: () => dialog.remove() });
  dialog.append(
    ...guidelines(ids),
    button("Close", () => dialog.close(), ".primary"),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0;
}
