// Filming an action on request. On a phone, choosing a file offers the camera.

import { button, count, field, fill, form, h, note, refresh, section, select, table, toast } from "./dom.js";
import { className, classOf, classOptions, get, me, post } from "./server.js";

/** `fetch` cannot tell how far an upload is. */
function upload(request, file, bar) {
  return new Promise((resolve, reject) => {
    const transfer = new XMLHttpRequest();
    transfer.open("POST", `api/requests/${request.id}`);
    transfer.setRequestHeader("Content-Type", "application/octet-stream");
    transfer.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    transfer.upload.onload = () => bar.removeAttribute("value"); // the server is converting it
    transfer.onload = () => (transfer.status === 200 ? resolve() : reject(new Error(transfer.responseText)));
    transfer.onerror = () => reject(new Error("The upload was interrupted. Please send it again."));
    transfer.send(file);
  });
}

function requestCard(request, maxBytes, signal) {
  const chosen = h("div.upload");
  const input = h("input", { type: "file", accept: "video/*", hidden: true });
  const wanted = note();
  const choose = button("Film or choose a video", () => input.click());
  const drawWanted = () => {
    fill(wanted, request.missing ? `${count(request.missing, "more video")} wanted` : "No more are needed.");
    choose.hidden = !request.missing;
  };

  async function send(file) {
    const bar = h("progress", { value: 0 });
    fill(chosen, bar);
    try {
      await upload(request, file, bar);
      fill(chosen, h("p.notice.good", "Thank you. Your video has arrived."));
      request.missing -= 1;
      drawWanted();
    } catch (error) {
      fill(
        chosen,
        h("p.notice", error.message),
        button("Send again", () => send(file)),
      );
    }
  }

  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (!file) return;
    if (file.size > maxBytes) return toast(`That file is over the limit of ${maxBytes / 1e6} MB.`, "error");
    const src = URL.createObjectURL(file);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    fill(
      chosen,
      h("video", { src, controls: true, muted: true, playsInline: true }),
      button("Send", () => send(file), ".primary"),
    );
  };
  drawWanted();
  return section(
    className(request.label),
    h("p.written", classOf(request.label).description),
    wanted,
    input,
    choose,
    chosen,
  );
}

async function requestsForm() {
  const { people, requests } = await get("owner/people");
  const label = select(classOptions());
  const person = select([["", "Anyone"], ...people.filter(({ secret }) => secret).map(({ id, name }) => [id, name])]);
  const wanted = h("input", { type: "number", min: 1, max: 100000, value: 5, required: true });
  const ask = () =>
    post("owner/requests", {
      label: Number(label.value),
      person: Number(person.value) || null,
      wanted: wanted.valueAsNumber,
    }).then(refresh);
  const row = (request) => [
    className(request.label),
    people.find(({ id }) => id === request.person)?.name ?? "Anyone",
    request.filmed,
    request.wanted,
    button("Withdraw", () => post(`owner/requests/${request.id}/withdraw`).then(refresh)),
  ];
  return section(
    "Ask for videos",
    note("For actions that your recordings lack. Each upload is checked like any other clip."),
    form(
      ask,
      ".row",
      field("Action", label),
      field("From", person),
      field("Videos", wanted),
      h("button.primary", "Ask"),
    ),
    requests.length > 0 && table(["Action", "From", "Filmed", "Wanted", ""], requests.map(row)),
  );
}

export async function filmPage(signal) {
  const { requests, seconds, max_bytes: maxBytes } = await get("requests");
  const cards = requests.map((request) => requestCard(request, maxBytes, signal));
  const rules = `Film one action, for ${seconds[0]} to ${seconds[1]} seconds. A file may have up to ${maxBytes / 1e6} MB.`;
  return [
    me.owner && (await requestsForm()),
    cards.length
      ? [note(rules), h("div.grid", cards)]
      : !me.owner && h("div.empty", h("h2", "Nothing to film right now")),
  ];
}
