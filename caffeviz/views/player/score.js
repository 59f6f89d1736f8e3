// Scoring predictions. A guess counts only beyond the furthest step that was shown, with Predict on or off.

/** @typedef {{score: [number, number], seen: Record<string, number>}} Quiz right and made; each trace's furthest step */

/**
 * The kernel keeps this, so that it outlasts a reload. A saved page starts without it.
 * @param {import("../shared/host.js").State} state @returns {Quiz}
 */
export const quizOf = (state) => state.get("_quiz") ?? { score: [0, 0], seen: {} };

/** Whether a finished guess is right. @param {import("./cursor.js").Guess} guess @param {import("./steps.js").Operation} operation */
export const isRight = ({ way, head }, operation) =>
  way === undefined || head === undefined ? undefined : way === operation.way && head === operation.new;

/**
 * @param {import("./cursor.js").Cursor} cursor
 * @param {string} trait the state that holds its step
 * @param {import("../shared/host.js").State} state
 */
export function scorer(cursor, trait, state) {
  const { stepAt } = cursor.route;
  let furthest = Math.max(quizOf(state).seen[trait] ?? 0, stepAt[cursor.position]);

  /** Tell the kernel. @param {[number, number]} [score] */
  const keep = (score = quizOf(state).score) =>
    state.set("_quiz", { score, seen: { ...quizOf(state).seen, [trait]: furthest } });

  /** Call this after every move. */
  function note() {
    const { asking, whole, guess, position } = cursor;
    if (asking || whole?.open === false) return; // A closed fold shows only its totals.
    const isNew = stepAt[position] > furthest;
    if (isNew) furthest = stepAt[position];
    const right = isRight(guess, cursor.operation);
    if (right === undefined) return;
    guess.late ??= !isNew;
    const [rights, made] = quizOf(state).score;
    if (isNew) keep([rights + Number(right), made + 1]);
  }
  return { note, keep };
}
