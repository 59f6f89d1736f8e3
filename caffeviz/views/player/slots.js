// Which row is in which lane. With more rows than lanes, a newcomer replaces the one unused for longest.

import { lastAtMost } from "./steps.js";

/**
 * A scratch blob keeps no lane: it borrows one for the steps that use it.
 * @param {import("./route.js").Route} route
 * @param {number} most lanes
 * @returns {(position: number, needed: Iterable<number>) => number[]} the row in each lane
 */
export function assignSlots(route, most) {
  if (route.rows.length <= most) return () => route.rows;
  const scratch = new Set(route.steps.data.scratchRows);
  const ordinary = route.rows.filter((row) => !scratch.has(row));
  const [allowed, kept] = [new Set(route.rows), new Set(ordinary)];
  const now = [...new Set([...ordinary, ...route.rows])].slice(0, most);
  const history = now.map((row) => ({ from: [0], rows: [row] }));
  const used = now.map((_, slot) => -slot);
  route.stepAt.forEach((step, position) => {
    const rows = route.steps.rows(step);
    for (const row of rows) if (now.includes(row)) used[now.indexOf(row)] = position;
    for (const row of rows) {
      if (now.includes(row) || !kept.has(row)) continue;
      const slot = used.indexOf(Math.min(...used));
      [now[slot], used[slot]] = [row, position];
      history[slot].from.push(position);
      history[slot].rows.push(row);
    }
  });
  return (position, needed) => {
    const slots = history.map(({ from, rows }) => rows[lastAtMost(from, position)]);
    const wanted = [...needed].filter((row) => allowed.has(row));
    for (const row of wanted) {
      const spare = slots.findLastIndex((other) => !wanted.includes(other));
      if (!slots.includes(row) && spare >= 0) slots[spare] = row;
    }
    return slots;
  };
}
