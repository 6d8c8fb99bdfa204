// A long list of cards, fetched a page at a time.

import { button, count, fill, h, note } from "../dom.js";
import { get } from "../server.js";

/** `address(last)` gives the page after the item with that id. */
export async function gallery(address, card, ...nouns) {
  const [grid, total] = [h("div.grid"), note()];
  let last = 0;

  async function load() {
    more.hidden = true;
    const page = await get(address(last));
    grid.append(...page.items.map(card));
    last = page.items.at(-1)?.id ?? last;
    fill(total, count(page.total, ...nouns));
    more.hidden = !page.items.length || grid.childElementCount >= page.total;
  }

  const more = button("Show more", load);
  await load();
  return [total, grid, more];
}
