// Where the reader is, and the rules for moving: over folds, and through the questions of predict mode.

import { neighbour } from "./route.js";

/** @typedef {{way?: string, head?: number, late?: boolean}} Guess `late` if the answer had been shown */

export class Cursor {
  /** @param {import("./route.js").Route} route @param {(forward: boolean) => void} moved */
  constructor(route, moved) {
    this.route = route;
    this.moved = moved;
    this.position = 0;
    /** @type {import("./folds.js").Fold | undefined} the fold that ends here, if it was taken as one step */
    this.whole = undefined;
    this.folding = true;
    /** How many folds were opened by stepping into them. */
    this.entered = 0;
    this.predicting = false;
    /** The furthest position that the reader has reached while predicting. */
    this.revealed = 0;
    /** Whether the step after `position` is being asked about. */
    this.asking = false;
    /** @type {Guess} for the step being asked about, or just revealed */
    this.guess = {};
  }

  /** The furthest that a jump may go. */
  get limit() {
    return this.predicting ? this.revealed : this.route.last;
  }

  /** The furthest position whose outcome may be shown. */
  get known() {
    return this.predicting ? this.position : this.route.last;
  }

  /** @param {number} position @param {import("./folds.js").Fold} [whole] @param {Guess} [guess] */
  place(position, whole, guess = {}) {
    const forward = position > this.position;
    Object.assign(this, {
      position,
      whole,
      guess,
      asking: false,
      revealed: Math.max(this.revealed, position),
    });
    this.moved(forward);
  }

  /** @param {number | undefined} position @param {import("./folds.js").Fold} [whole] */
  jump(position, whole) {
    if (position <= this.limit) this.place(position, whole);
    else if (position > this.limit && this.position < this.limit) this.place(this.limit);
  }

  /** The outermost closed fold that starts or ends at a position. @param {number} position @param {"start" | "end"} edge */
  closedAt(position, edge) {
    const path = this.folding ? this.route.folds.path(position) : [];
    return path.find(
      (fold) => !fold.open && fold[edge] === position && (!this.predicting || fold.kind === "rest"),
    );
  }

  next() {
    const position = this.position + 1;
    if (position > this.route.last) return;
    if (this.asking) return this.place(position, undefined, this.guess);
    const fold = this.closedAt(position, "start");
    if (fold || !this.predicting || !this.ask()) this.place(fold?.end ?? position, fold);
  }

  /** Start or stop asking, from here on. @param {boolean} predicting */
  predict(predicting) {
    Object.assign(this, { predicting, revealed: this.position, asking: false, guess: {} });
    if (predicting) this.ask();
  }

  /** Ask about the next step, if it is an accessor call. */
  ask() {
    if (this.route.steps.word("kind", this.route.stepAt[this.position + 1]) !== "access") return false;
    Object.assign(this, { asking: true, whole: undefined, guess: {} });
    this.moved(false);
    return true;
  }

  back() {
    const position = Math.max(0, (this.whole?.start ?? this.position) - Number(!this.asking));
    this.place(position, this.closedAt(position, "end"));
  }

  /** Go to the next or the previous of some positions. @param {number[]} at @param {number} by */
  seek(at, by) {
    this.jump(neighbour(at, this.position, by));
  }

  /** Open the fold that was taken as one step, and go to its first. */
  enter() {
    if (!this.whole) return;
    this.whole.open = true;
    this.entered++;
    this.position = this.whole.start - 1;
    this.next();
  }

  /** The outermost closed fold that the reader has jumped into the middle of. */
  get inside() {
    const path = this.folding ? this.route.folds.path(this.position) : [];
    return path.find((fold) => !fold.open && fold.end > this.position && fold.end <= this.limit);
  }

  /** What is shown: the step in focus, or the fold that was taken as one. */
  get operation() {
    const { route, whole } = this;
    if (!whole) return route.steps.operation(route.stepAt[this.focus]);
    whole.summary ??= route.summary(whole);
    return whole.summary;
  }

  /** The position whose line and rows are lit. */
  get focus() {
    return this.position + Number(this.asking);
  }
}
