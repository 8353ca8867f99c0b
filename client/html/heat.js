// The heat map of waits for a CPU: time across, and length upwards in powers of two.
(() => {
  const LEFT = 56, ROW = 8, TOP = 6;
  const canvas = byId("heat");
  const upperNs = (row) => 1000 * 2 ** row;
  const most = Math.max(...data.heat.flat());
  const nRows = Math.max(11, ...data.heat.map((column) => column.findLastIndex(Boolean) + 2));
  const columnWidth = () => (canvas.clientWidth - LEFT) / data.heat.length;
  const bottom = TOP + nRows * ROW;

  function draw() {
    const pen = beginDrawing(canvas, bottom + 20);
    const width = columnWidth(), right = canvas.clientWidth;
    const yOf = (ns) => bottom - (Math.log2(ns / 1000) + 1) * ROW;
    for (let ns = 1000; ns <= upperNs(nRows - 1); ns *= 10) {
      pen.fillStyle = themeColor("rule");
      pen.fillRect(LEFT, Math.round(yOf(ns)), right - LEFT, 1);
      pen.fillStyle = themeColor("quiet");
      pen.fillText(formatTime(ns), 0, yOf(ns));
    }
    pen.fillStyle = themeColor("heat");
    data.heat.forEach((column, i) => column.forEach((count, row) => {
      if (!count) return;
      pen.globalAlpha = 0.3 + 0.7 * Math.log(count) / Math.log(most + 1);
      pen.fillRect(LEFT + i * width, bottom - (row + 1) * ROW, width - 0.5, ROW - 0.5);
    }));
    pen.globalAlpha = 1;
    drawAxis(pen, 0, data.column_ns * data.heat.length, LEFT, right, bottom + 11);
  }

  function cellAt(event) {
    const column = Math.floor((event.offsetX - LEFT) / columnWidth());
    const row = Math.floor((bottom - event.offsetY) / ROW);
    const count = data.heat[column]?.[row];
    return count ? { from: column * data.column_ns, row, count } : null;
  }

  function describe(event) {
    const cell = cellAt(event);
    return cell && [
      `${cell.count.toLocaleString("en")} wait${cell.count === 1 ? "" : "s"} of ` +
        `${cell.row ? formatTime(upperNs(cell.row - 1)) : 0} to ${formatTime(upperNs(cell.row))}`,
      `within ${formatTime(data.column_ns)} from ${formatMoment(cell.from)}`,
    ];
  }

  canvas.onclick = (event) => {
    const cell = cellAt(event);
    if (!cell) return;
    zoomTimeline(cell.from, cell.from + data.column_ns + upperNs(cell.row));
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  startChart(canvas, draw, describe);
})();
