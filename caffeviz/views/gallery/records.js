// Where the gallery gets its pages: from the kernel, or from what a saved page holds.

import { formatCount } from "../shared/format.js";

/**
 * @typedef {object} Census what is known of the whole database
 * @property {number} total records
 * @property {number} counted how many of them have had their label read
 * @property {number} distinct labels
 * @property {number} version goes up when the database changes
 * @property {[label: number, name: string, count: number][]} bars
 *
 * @typedef {object} Records
 * @property {(label: number | null, page: number) => Promise<any>} page as `answer_page`
 * @property {(index: number) => Promise<any>} record
 * @property {(text: string, after: number) => Promise<number>} find as `answer_find`
 */

/** @param {import("../shared/host.js").Request} request @returns {Records} */
export const kernelRecords = (request) => ({
  page: (label, page) => request("page", { label, page }),
  record: (index) => request("record", { index }),
  find: (text, after) => request("find", { text, after }),
});

/** @param {{held: any[], opened: Record<number, any>, census: Census, perPage: number}} payload @returns {Records} */
export function savedRecords({ held, opened, census, perPage }) {
  const part = `This saved page holds ${formatCount(held.length)} of ${formatCount(census.total)} records`;
  const lacking = (/** @type {string} */ what) => {
    throw new Error(`${part}, and not ${what}. Open the notebook to see more.`);
  };
  return {
    async page(label, page) {
      const place = (/** @type {any} */ card) =>
        label === null ? card.index : card.label === label ? card.rank : -1;
      const cards = held.filter((/** @type {any} */ card) => Math.floor(place(card) / perPage) === page);
      if (!cards.length) lacking("those of this page");
      const total = label === null ? census.total : (census.bars.find(([l]) => l === label)?.[2] ?? 0);
      const isPartial = cards.length < Math.min(perPage, total - page * perPage);
      return {
        label,
        page,
        cards,
        start: place(cards[0]),
        notice: isPartial && `${part}, so some of this page's are missing.`,
      };
    },
    record: async (index) => opened[index] ?? lacking("this one's fields and planes"),
    async find(text, after) {
      const plain = (/** @type {string} */ name) => `/${name.toLowerCase().replaceAll("\\", "/")}`;
      const whole = plain(text.trim());
      const name = (/** @type {any} */ card) => plain(card.key.replace(/^\d+(_|$)/, ""));
      /** @param {(card: any) => boolean} test */
      const next = (test) =>
        held.find((/** @type {any} */ card) => card.index > after && test(card)) ?? held.find(test);
      const found =
        held.find((/** @type {any} */ card) => card.key === text) ??
        next((card) => String(card.index) === text.trim().replace(/^#|,/g, "")) ??
        held.find((/** @type {any} */ card) => card.key.startsWith(text)) ??
        next((card) => name(card).endsWith(whole)) ??
        next((card) => name(card).includes(whole.slice(1)));
      if (!found && held.length === census.total) throw new Error(`No key or file name has “${text}” in it.`);
      return (found ?? lacking("one with that key, file name or position")).index;
    },
  };
}
