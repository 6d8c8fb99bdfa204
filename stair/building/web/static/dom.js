// Building pages. Text only ever becomes text nodes, so nothing that a user wrote is read as HTML.

/** h("button.primary", {onclick}, "Save"). Children that are false or null are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (properties?.constructor !== Object) [properties, children] = [{}, [properties, ...children]];
  const element = fill(document.createElement(tag), children);
  element.classList.add(...classes);
  return Object.assign(element, properties); // after the children, as a select's value needs its options
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const button = (text, onclick, look = "") => h(`button${look}`, { type: "button", onclick }, text);
export const field = (text, input) => h("label.field", h("span", text), input);
export const section = (title, ...content) => h("section.card", h("h2", title), content);
export const note = (...content) => h("p.note", content);

export function form(submit, look, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(`form${look}`, { onsubmit }, content);
}

/** `options` are pairs of a value and its text. */
export function select(options, properties = {}) {
  return h(
    "select",
    properties,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

/** Each cell carries its heading, which a narrow screen shows beside it. */
export function table(headings, rows) {
  const cell = (content, column) => {
    const element = typeof content === "number" ? h("td.number", number(content)) : h("td", content);
    element.dataset.heading = headings[column];
    return element;
  };
  const heading = (text, column) => h(typeof rows[0]?.[column] === "number" ? "th.number" : "th", text);
  return h(
    "table",
    h("thead", h("tr", headings.map(heading))),
    h(
      "tbody",
      rows.map((row) => h("tr", row.map(cell))),
    ),
  );
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");

export function clock(seconds) {
  const whole = Math.round(seconds);
  const [hours, minutes, rest] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const pad = (value) => String(value).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(rest)}`;
}

let toastTimer;

export function toast(text, kind = "") {
  const element = Object.assign(document.getElementById("toast"), {
    textContent: text,
    className: kind,
    hidden: false,
  });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), kind === "error" ? 8000 : 2500);
}

/** Draw the current page again, from what the server has now. */
export const refresh = () => dispatchEvent(new Event("refresh"));
