// Flame graphs, with the root on top: stack samples, off-CPU stacks, and CPU time by unit.
(() => {
  const ROW = 18, DEPTH_MAX = 200;
  const canvas = byId("flame"), search = byId("flame-search"), kind = byId("flame-kind");

  function parseFolded(text, scale) {
    return text.split("\n").filter(Boolean).map((line) => {
      const space = line.lastIndexOf(" ");
      return [line.slice(0, space).split(";"), Number(line.slice(space + 1)) * scale];
    });
  }

  function cpuTimeStacks() {
    const mainThreads = new Map(data.sched.threads.map((row) => [row.tid, row.comm]));
    return data.sched.threads.map((row) => [
      [row.unit ?? "(no unit)", mainThreads.get(row.pid) ?? row.comm, `${row.comm ?? "?"} (${row.tid})`],
      row.run_ns + row.cut_run_ns,
    ]);
  }

  function buildTree(stacks) {
    const newNode = (name, parent) => ({ name: inert(name), parent, weight: 0, children: new Map() });
    const root = newNode("all", null);
    for (const [frames, weight] of stacks) {
      let node = root;
      root.weight += weight;
      for (const frame of frames.slice(0, DEPTH_MAX)) {
        if (!node.children.has(frame)) node.children.set(frame, newNode(frame, node));
        node = node.children.get(frame);
        node.weight += weight;
      }
    }
    return root;
  }

  const graphs = [
    ["Stack samples", parseFolded(data.samples, 1), (n) => `${n.toLocaleString("en")} samples`],
    ["Off-CPU stacks", parseFolded(data.off_cpu, 1000), formatTime],
    ["CPU time by unit", cpuTimeStacks(), formatTime],
  ].map(([title, stacks, format]) => ({ title, root: buildTree(stacks), format }))
    .filter((graph) => graph.root.weight > 0);
  if (!graphs.length) {
    canvas.parentElement.hidden = true;
    return;
  }
  let graph = graphs[0], focus = graph.root, boxes = [];

  const isMatch = (node) => search.value !== "" && node.name.toLowerCase().includes(search.value.toLowerCase());
  const share = (weight) => `${(100 * weight / graph.root.weight).toFixed(1)}%`;

  // A stack counts once, however many of its frames match.
  function matchedWeight(node) {
    if (node.parent && isMatch(node)) return node.weight;
    return [...node.children.values()].reduce((sum, child) => sum + matchedWeight(child), 0);
  }

  function place(node, x, width, depth) {
    boxes.push({ node, x, width, depth });
    for (const child of [...node.children.values()].sort((a, b) => b.weight - a.weight)) {
      const childWidth = width * child.weight / node.weight;
      if (childWidth >= 0.5) place(child, x, childWidth, depth + 1);
      x += childWidth;
    }
  }

  function draw() {
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    boxes = above.map((node, depth) => ({ node, x: 0, width: canvas.clientWidth, depth }));
    place(focus, 0, canvas.clientWidth, above.length);

    const pen = beginDrawing(canvas, (boxes.reduce((most, box) => Math.max(most, box.depth), 0) + 1) * ROW);
    for (const { node, x, width, depth } of boxes) {
      pen.globalAlpha = depth < above.length ? 0.55 : 1;
      pen.fillStyle = isMatch(node) ? "#d58cf5" : `hsl(${14 + hueOf(node.name) % 36} 88% 70%)`;
      pen.fillRect(x, depth * ROW, Math.max(width - 1, 0.5), ROW - 1);
      drawLabel(pen, node.name, x, depth * ROW + ROW / 2, width);
    }
    byId("flame-matched").textContent = search.value
      ? `${share(matchedWeight(graph.root))} matched` : "Click a frame to zoom in.";
  }

  const nodeAt = (event) => boxes.find((box) => box.depth === Math.floor(event.offsetY / ROW) &&
    event.offsetX >= box.x && event.offsetX < box.x + box.width)?.node;

  function describe(event) {
    const node = nodeAt(event);
    return node && [node.name, `${graph.format(node.weight)}, ${share(node.weight)}`];
  }

  function show(node) {
    focus = node;
    draw();
  }

  for (const { title } of graphs) add(kind, "option", title);
  kind.onchange = () => {
    graph = graphs[kind.selectedIndex];
    show(graph.root);
  };
  canvas.onclick = (event) => show(nodeAt(event) ?? focus);
  search.oninput = draw;
  byId("flame-reset").onclick = () => {
    search.value = "";
    show(graph.root);
  };
  startChart(canvas, draw, describe);
})();
