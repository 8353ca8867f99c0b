// A stack as a list of frames, the innermost first.
import { h } from "./dom.js";
import { counted } from "./format.js";

const FRAMES_SHOWN = 12;

/** @param {string[]} frames */
const frameList = (frames) =>
  h(
    "ol",
    "frames",
    frames.map((frame) => h("li", { title: frame }, frame)),
  );

/**
 * @param {import("./dom.js").Child | import("./dom.js").Child[]} caption
 * @param {string[]} frames
 */
export function stackFigure(caption, frames) {
  const shown = frames.length > FRAMES_SHOWN + 1 ? FRAMES_SHOWN : frames.length;
  const rest = frames.slice(shown);
  return (
    shown > 0 &&
    h(
      "figure",
      "stack",
      h("figcaption", "", caption),
      frameList(frames.slice(0, shown)),
      rest.length > 0 &&
        h("details", "", h("summary", "", counted(rest.length, "more frame")), frameList(rest)),
    )
  );
}
