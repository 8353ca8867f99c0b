"use strict";
// Traced text goes only through textContent and fillText, never into markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const themeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Shows control characters, and those that reorder text, as escapes.
function inert(text) {
  return String(text ?? "?").replace(
    /[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (c) => (c < "\u0100" ? "\\x" : "\\u") + c.charCodeAt(0).toString(16).padStart(2, "0"));
}

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function formatTime(ns) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "\u00b5s"]].find(([n]) => ns >= n) ?? [1, "ns"];
  const value = ns / size;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${unit}`;
}

// The page starts at a time of day, or at seconds since boot if the trace has no wall clock.
const startSeconds = data.start.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);

function formatMoment(ns, decimals = 6) {
  const scale = 10 ** decimals;
  const ticks = Math.round((startSeconds + ns / 1e9) * scale);
  const seconds = Math.floor(ticks / scale);
  const fraction = decimals ? "." + String(ticks % scale).padStart(decimals, "0") : "";
  if (!data.date) return seconds + fraction;
  return [Math.floor(seconds / 3600) % 24, Math.floor(seconds / 60) % 60, seconds % 60]
    .map((n) => String(n).padStart(2, "0")).join(":") + fraction;
}

function hueOf(text) {
  let hash = 7;
  for (const c of text) hash = Math.imul(hash ^ c.codePointAt(0), 0x9e3779b1) >>> 3;
  return hash % 360;
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

// Calls draw() now and whenever the size or the colours change, and describe() for tool tips.
function startChart(canvas, draw, describe) {
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  canvas.addEventListener("pointermove", (event) => showTip(event, describe(event)));
  canvas.addEventListener("pointerleave", (event) => showTip(event, null));
  draw();
}

// Sizes and clears a canvas, whose units are then CSS pixels.
function beginDrawing(canvas, height) {
  const ratio = Math.min(devicePixelRatio, 16000 / height);
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = height * ratio;
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function drawLabel(pen, text, x, y, width) {
  if (width < 24) return;
  const full = pen.measureText(text).width;
  const fits = Math.floor(text.length * (width - 6) / full);
  pen.fillStyle = "#10141c";
  pen.fillText(full <= width - 6 ? text : text.slice(0, Math.max(1, fits - 1)) + "\u2026", x + 3, y, width - 6);
}

// Ticks at round times between `from` and `to`, which span `left` to `right`.
function drawAxis(pen, from, to, left, right, y) {
  const least = Math.max((to - from) * 130 / Math.max(right - left, 1), 1000);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= least);
  const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
  const offset = Math.round(startSeconds * 1e6) * 1e3;
  pen.fillStyle = themeColor("quiet");
  for (let ns = Math.ceil((from + offset) / step) * step - offset; ns < to; ns += step) {
    const x = left + (ns - from) / (to - from) * (right - left);
    const label = formatMoment(ns, decimals);
    pen.fillRect(x, y - 7, 1, 14);
    if (x + 4 + pen.measureText(label).width < right) pen.fillText(label, x + 4, y);
  }
}

function showWhy(why) {
  byId("chosen").textContent = inert(why.chosen_as ?? "");
  for (const sentence of why.sentences) add(byId("why"), "p", inert(sentence));
  byId("chain-key").hidden = !why.found;

  const marks = { "#": "running", "-": "runnable", ".": "blocked" };
  for (const link of [...why.chain, ...why.rivals]) {
    add(byId("chain"), "span", `${inert(link.comm)} (${link.tid})`);
    const row = add(byId("chain"), "div", "", "strip");
    for (const mark of link.timeline) add(row, "i", "", marks[mark] ?? "");
  }

  const doings = {
    stack: "slept in", waker_stack: "was woken from",
    running_stack: "was most often in", holder_stack: "was most often in",
  };
  for (const link of why.chain) {
    for (const [key, doing] of Object.entries(doings)) {
      if (!link[key].length) continue;
      const details = add(byId("stacks"), "details");
      const who = key === "holder_stack" ? link.holders[0] : link;
      add(details, "summary", `${inert(who.comm)} ${doing} \u2026`);
      add(details, "pre", link[key].map(inert).join("\n"));
    }
  }
}

function showThreads(sortKey) {
  const time = (ns) => (ns === null ? "unknown" : ns ? formatTime(ns) : "");
  const columns = [
    ["Thread", "comm", inert, "left"], ["TID", "tid", String], ["PID", "pid", (pid) => pid ?? ""],
    ["Unit", "unit", (unit) => inert(unit ?? ""), "left"], ["On a CPU", "cpu_ns", time],
    ["Switches", "switches", (n) => n.toLocaleString("en")], ["Waiting", "wait_ns", time],
    ["p50", "p50_wait_ns", time], ["p99", "p99_wait_ns", time], ["Longest wait", "max_wait_ns", time],
    ["Uninterruptible", "uninterruptible_ns", time],
  ];
  const rows = data.sched.threads.map((row) => ({ ...row, cpu_ns: row.run_ns + row.cut_run_ns }));
  const byText = ["comm", "unit"].includes(sortKey);
  rows.sort((a, b) => (byText ? inert(a[sortKey]).localeCompare(inert(b[sortKey])) : b[sortKey] - a[sortKey]));

  const table = byId("threads");
  table.replaceChildren();
  const head = add(table, "tr");
  for (const [title, key, , align] of columns) {
    add(head, "th", title + (key === sortKey ? " \u25be" : ""), align).onclick = () => showThreads(key);
  }
  for (const row of rows.slice(0, 200)) {
    const line = add(table, "tr");
    for (const [, key, format, align] of columns) add(line, "td", format(row[key]), align);
  }
}

document.title = byId("title").textContent = [
  data.host ? `Trace of ${inert(data.host)}` : "Trace",
  data.date?.replace(/T(.{8})\.\d+/, " $1 "),
].filter(Boolean).join(", ");
byId("about").textContent = data.about.map(inert).join(" ");
for (const finding of data.findings) add(byId("findings"), "li", inert(finding));
for (const note of data.notes) add(byId("notes"), "p", inert(note));
showWhy(data.why);
showThreads("cpu_ns");
