// The CPU timeline. Returns a function that zooms it to a range.
const zoomTimeline = (() => {
  const LEFT = 56, TOP = 22, NARROWEST_NS = 2000;
  const canvas = byId("timeline");
  const rowHeight = data.cpus.length > 32 ? 10 : data.cpus.length > 8 ? 18 : 30;
  const whole = Math.max(data.span_ns, NARROWEST_NS);
  const actors = data.actors.map((actor) => ({
    ...actor, label: inert(actor.comm), color: `hsl(${hueOf(actor.comm ?? "")} 62% 70%)`,
  }));
  const rows = data.cpus.map((row) => {
    const runs = [];
    for (let i = 0, to = 0; i < row.runs.length; i += 3) {
      const from = to + row.runs[i];
      to = from + row.runs[i + 1];
      runs.push({ from, to, actor: actors[row.runs[i + 2]] });
    }
    return { ...row, runs };
  });
  let from = 0, to = whole, pickedTid = null, drag = null;

  const pixelNs = () => (to - from) / Math.max(canvas.clientWidth - LEFT, 1);
  const timeAt = (x) => from + (x - LEFT) * pixelNs();

  function firstEndingAfter(runs, ns) {
    let low = 0, high = runs.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (runs[middle].to < ns) low = middle + 1; else high = middle;
    }
    return low;
  }

  function drawRow(pen, row, y, xOf) {
    const height = rowHeight - 2;
    pen.fillStyle = themeColor("page");
    pen.fillRect(LEFT, y, canvas.clientWidth - LEFT, height);
    pen.fillStyle = themeColor("blocked");
    row.busy_percent.forEach((percent, i) => {
      const x = xOf(i * data.bin_ns);
      pen.fillRect(x, y + height, xOf((i + 1) * data.bin_ns) - x, -height * percent / 100);
    });

    let drawnTo = 0;
    for (let i = firstEndingAfter(row.runs, from); row.runs[i]?.from < to; i++) {
      const { actor } = row.runs[i];
      const x = xOf(row.runs[i].from), width = xOf(row.runs[i].to) - x;
      if (x + width < drawnTo && actor.tid !== pickedTid) continue;
      drawnTo = x + Math.max(width, 0.5);
      pen.globalAlpha = pickedTid === null || actor.tid === pickedTid ? 1 : 0.2;
      pen.fillStyle = actor.color;
      pen.fillRect(x, y, Math.max(width > 4 ? width - 0.5 : width, 0.5), height);
      if (height > 12) drawLabel(pen, actor.label, x, y + height / 2, width);
    }
    pen.globalAlpha = 1;

    for (const gap of data.gaps) {
      if ((gap.cpu >= 0 && gap.cpu !== row.cpu) || gap.to < from || gap.from > to) continue;
      const x = xOf(gap.from), width = Math.max(xOf(gap.to) - x, 2);
      pen.fillStyle = "#8a8f99";
      pen.fillRect(x, y, width, height);
      if (height > 12) drawLabel(pen, "events lost", x, y + height / 2, width);
    }
  }

  function draw() {
    const bottom = TOP + rows.length * rowHeight;
    const pen = beginDrawing(canvas, bottom + 16);
    const right = canvas.clientWidth, scale = pixelNs();
    const xOf = (ns) => Math.min(Math.max(LEFT + (ns - from) / scale, LEFT), right);
    drawAxis(pen, from, to, LEFT, right, 9);
    rows.forEach((row, i) => {
      pen.fillStyle = themeColor("quiet");
      pen.fillText(`CPU ${row.cpu}`, 0, TOP + (i + 0.5) * rowHeight - 1);
      drawRow(pen, row, TOP + i * rowHeight, xOf);
    });

    pen.fillStyle = pen.strokeStyle = themeColor("runnable");
    if (data.stall && data.stall.to >= from && data.stall.from <= to) {
      const x = xOf(data.stall.from), width = Math.max(xOf(data.stall.to) - x, 1);
      pen.strokeRect(x, TOP - 1.5, width, bottom - TOP + 1);
      pen.fillText("the stall", Math.min(x, right - 50), bottom + 9);
    }
    for (const ns of data.firings.filter((at) => at >= from && at <= to)) {
      pen.fillRect(xOf(ns) - 1, 0, 2, bottom);
    }
    byId("timeline-view").textContent = `${formatTime(to - from)} from ${formatMoment(from)}`;
  }

  function zoom(newFrom, newTo) {
    const span = Math.min(Math.max(newTo - newFrom, NARROWEST_NS), whole);
    from = Math.min(Math.max((newFrom + newTo - span) / 2, 0), whole - span);
    to = from + span;
    draw();
  }

  const zoomAbout = (ns, by) => zoom(ns - (ns - from) * by, ns + (to - ns) * by);
  const pan = (ns) => zoom(from + ns, to + ns);

  function runAt(event) {
    const runs = rows[Math.floor((event.offsetY - TOP) / rowHeight)]?.runs ?? [];
    const ns = timeAt(event.offsetX);
    const exact = runs[firstEndingAfter(runs, ns)];
    const near = exact?.from <= ns ? exact : runs[firstEndingAfter(runs, ns - pixelNs())];
    return event.offsetX >= LEFT && near?.from <= ns + pixelNs() ? near : null;
  }

  function describe(event) {
    const run = !drag && runAt(event);
    return run ? [
      `${run.actor.label} (tid ${run.actor.tid}${run.actor.pid ? `, pid ${run.actor.pid}` : ""})`,
      ...(run.actor.unit ? [inert(run.actor.unit)] : []),
      `${formatTime(run.to - run.from)} from ${formatMoment(run.from)}`,
    ] : null;
  }

  canvas.addEventListener("wheel", (event) => {
    // A page that is zoomed all the way out scrolls on as usual.
    if (event.deltaY > 0 && to - from >= whole) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX * pixelNs());
    else zoomAbout(timeAt(event.offsetX), event.deltaY > 0 ? 1.3 : 1 / 1.3);
  }, { passive: false });
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, distance: 0 };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return;
    pan((drag.x - event.clientX) * pixelNs());
    drag = { x: event.clientX, distance: drag.distance + Math.abs(drag.x - event.clientX) };
  };
  canvas.onpointerup = (event) => {
    if (drag?.distance < 4) {
      const tid = runAt(event)?.actor.tid ?? null;
      pickedTid = tid === pickedTid ? null : tid;
      draw();
    }
    drag = null;
  };
  canvas.onpointercancel = () => { drag = null; };

  const zoomMiddle = (by) => () => zoomAbout((from + to) / 2, by);
  const keys = {
    "+": zoomMiddle(0.5), "-": zoomMiddle(2),
    ArrowLeft: () => pan((from - to) / 5), ArrowRight: () => pan((to - from) / 5),
  };
  canvas.onkeydown = (event) => keys[event.key]?.();
  byId("zoom-in").onclick = keys["+"];
  byId("zoom-out").onclick = keys["-"];
  byId("zoom-all").onclick = () => zoom(0, whole);
  byId("zoom-stall").hidden = !data.stall;
  byId("zoom-stall").onclick = () => {
    const margin = (data.stall.to - data.stall.from) / 4;
    zoom(data.stall.from - margin, data.stall.to + margin);
  };
  if (data.runs_kept < data.runs) {
    byId("timeline-help").append(
      ` It has the longest ${data.runs_kept.toLocaleString("en")} of ${data.runs.toLocaleString("en")} runs,`,
      " with more of those near the stall; grey bars show how busy each CPU was.");
  }
  startChart(canvas, draw, describe);
  return zoom;
})();
