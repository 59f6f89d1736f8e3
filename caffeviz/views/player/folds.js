// Finding the layers and the repeats among steps. A repeat is the same lines doing the same things again. It need
// not be a round of the reader's loop, of which the trace knows nothing, so no label speaks of one.

import { formatCount } from "../shared/format.js";
import { lastAtMost } from "./steps.js";

const SHOWN_ROUNDS = 2; // The first round sets things up, and the second is what all later ones look like.
const MIN_ROUNDS = 4;
const TRIES = 16;

/** @typedef {Fold | number} Item a fold, or the position of one step */

/** @param {Item} item */
export const startOf = (item) => (item instanceof Fold ? item.start : item);

/** A run of positions, `end` included. What is inside is worked out when first asked for. */
export class Fold {
  /**
   * @param {string} kind "all", "layer", "loop", "round", or "rest" for a loop's later rounds
   * @param {string} label @param {number} start @param {number} end @param {boolean} open @param {() => Item[]} unfold
   */
  constructor(kind, label, start, end, open, unfold) {
    this.kind = kind;
    this.label = label;
    this.start = start;
    this.end = end;
    this.open = open;
    this.unfold = unfold;
    /** @type {Item[] | undefined} */
    this.unfolded = undefined;
    /** @type {import("./steps.js").Operation | undefined} the fold as one step, once that was needed */
    this.summary = undefined;
  }

  /** @returns {Item[]} */
  get items() {
    this.unfolded ??= this.unfold();
    return this.unfolded;
  }

  /** The folds around a position, outermost first. @param {number} position @returns {Fold[]} */
  path(position) {
    const item = this.items[lastAtMost(this.items, position, startOf)];
    return item instanceof Fold ? [item, ...item.path(position)] : [];
  }
}

/** Gives each new key the next number. @returns {(key: any) => number} */
function numbering() {
  const numbers = new Map();
  return (key) => numbers.get(key) ?? numbers.set(key, numbers.size).size - 1;
}

/**
 * @param {ArrayLike<number>} tokens equal for units that do the same thing
 * @param {(unit: number) => number} start the first position of a unit, or of what follows the last
 * @param {(unit: number) => Item} single
 * @returns {Item[]}
 */
function foldLoops(tokens, start, single) {
  const next = new Int32Array(tokens.length);
  const seen = new Map();
  for (let i = tokens.length - 1; i >= 0; i--) {
    next[i] = seen.get(tokens[i]) ?? tokens.length;
    seen.set(tokens[i], i);
  }

  /** The repeat from `i` that covers most. @param {number} i @param {number} to @param {Map<number, number>} breaks */
  function repeatAt(i, to, breaks) {
    let best = { period: 1, rounds: 1 };
    for (let j = next[i], tries = 0; 2 * j - i <= to && tries < TRIES; tries++) {
      const period = j - i;
      let k = Math.max(i, breaks.get(period) ?? 0); // All before a known break were compared already.
      while (k + period < to && tokens[k] === tokens[k + period]) k++;
      breaks.set(period, k);
      const rounds = 1 + Math.floor((k - i) / period);
      if (rounds > 1 && rounds * period > best.rounds * best.period) best = { period, rounds };
      do j = next[j];
      while (j < i + best.rounds * best.period); // An outer loop starts again only after this one.
    }
    return best;
  }

  /** @param {number} from @param {number} to @param {Item[]} items */
  function between(from, to, items = []) {
    const breaks = new Map();
    for (let i = from; i < to; ) {
      const { period, rounds } = repeatAt(i, to, breaks);
      if (rounds >= MIN_ROUNDS) items.push(loop(i, period, rounds));
      else if (rounds === 1) items.push(single(i));
      else for (let r = 0; r < rounds; r++) between(i + r * period, i + (r + 1) * period, items);
      i += period * rounds;
    }
    return items;
  }

  /** @param {number} first @param {number} period @param {number} rounds */
  function loop(first, period, rounds) {
    const unit = (/** @type {number} */ round) => first + round * period;
    const [end, total] = [start(unit(rounds)) - 1, formatCount(rounds)];
    /** @param {number} from @param {number} to @param {boolean} open */
    const some = (from, to, open) =>
      Array.from({ length: to - from }, (_, index) => {
        const [a, b] = [unit(from + index), unit(from + index + 1)];
        return new Fold("round", `repeat ${from + index + 1} of ${total}`, start(a), start(b) - 1, open, () =>
          between(a, b),
        );
      });
    const label = `repeats ${SHOWN_ROUNDS + 1} to ${total}`;
    const rest = new Fold("rest", label, start(unit(SHOWN_ROUNDS)), end, false, () =>
      some(SHOWN_ROUNDS, rounds, false),
    );
    return new Fold("loop", `${total} repeats`, start(first), end, true, () => [
      ...some(0, SHOWN_ROUNDS, true),
      rest,
    ]);
  }

  return between(0, tokens.length);
}

/** @param {import("./steps.js").Steps} steps @param {Int32Array} stepAt @returns {Fold} */
export function foldSteps(steps, stepAt) {
  const { sites, siteOf, worded, operationOf, words } = steps.data;
  const [token, action] = [numbering(), numbering()];
  // Arguments and the numbers in names may differ from round to round.
  const actions = worded.title.map((/** @type {number} */ word) =>
    action(words[word].replace(/\d+|\(.*/g, "")),
  );
  const tokens = stepAt.map((step) => token(actions[operationOf[step]] * sites.length + siteOf[step]));
  /** @type {string[][]} what each site lies in, outermost first */
  const scopes = sites.map((/** @type {any[]} */ [, , , layer, pass]) =>
    [pass === "test" && "test net", layer && `${layer} ${pass}`.trim()].filter(Boolean),
  );

  /**
   * A unit is one step, or a run of them in one scope.
   * @param {number} from @param {number} to @param {number} depth @returns {Item[]}
   */
  function between(from, to, depth) {
    const scopeAt = (/** @type {number} */ position) => scopes[siteOf[stepAt[position]]][depth];
    /** @type {number[]} */
    const starts = [];
    for (let p = from; p < to; p++)
      if (p === from || !scopeAt(p) || scopeAt(p) !== scopeAt(p - 1)) starts.push(p);
    const units = starts.map((p) => (scopeAt(p) ? token(scopeAt(p)) : tokens[p]));
    starts.push(to);
    const single = (/** @type {number} */ unit) => {
      const [first, end] = [starts[unit], starts[unit + 1]];
      if (end - first === 1) return first;
      return new Fold("layer", scopeAt(first), first, end - 1, units.length <= 2, () =>
        between(first, end, depth + 1),
      );
    };
    return foldLoops(units, (unit) => starts[unit], single);
  }
  return new Fold("all", "", 0, stepAt.length - 1, true, () => between(0, stepAt.length, 0));
}
