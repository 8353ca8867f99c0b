// Draws whichever page the blocks are for.
import { hasBlock, readBlock, readTraceBlock } from "./blocks.js";
import { diffPage } from "./diff_page.js";
import { h } from "./dom.js";
import { header } from "./header.js";
import { stallsPage } from "./stalls_page.js";
import { Trace } from "./trace.js";
import { tracePage, traceTitle } from "./trace_page.js";

function page() {
  if (hasBlock("diff")) return diffPage(/** @type {DiffBlock} */ (readBlock("diff")));
  if (hasBlock("stalls")) return stallsPage(/** @type {StallsBlock} */ (readBlock("stalls")));
  const trace = new Trace(readTraceBlock("trace")),
    { preface, sections } = tracePage(trace);
  return [header(traceTitle(trace), preface), ...sections];
}

document.body.append(h("main", "stack-of-sections", page()));
