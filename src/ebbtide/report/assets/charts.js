"use strict";

const RUN_COLOURS = { ebbtide: "blue", classic: "orange", recorded: "green", "no compaction": "grey" };
const LEVEL_MARKS = {
  spill: ["▲", "olive"],
  snip: ["✚", "teal"],
  microcompact: ["■", "pink"],
  collapse: ["▼", "purple"],
  autocompact: ["◆", "red"],
};
const FILL_COLOURS = { "system and tools": "mist", system: "mist", tools: "grey", "carry-over": "purple", user: "green", assistant: "blue" };
const RESULT_COLOURS = ["orange", "teal", "olive", "pink", "brown", "red"];
const AXIS_FONT = "12px system-ui, sans-serif";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

/** A chart over the calls. Away from the pointer, its legend reads the last call. */
function chart(host, { height, top, series, columns, hooks = {} }) {
  const last = columns[0].length - 1;
  const axis = { stroke: colour("quiet"), font: AXIS_FONT, ticks: { show: false }, grid: { stroke: colour("rule"), width: 1 } };
  const reading = (values) => (_plot, _value, _series, index) => {
    const value = values[index ?? last];
    return value == null ? "–" : whole(value);
  };
  const calls = columns[0].map((_, index) => index + 1);
  const plot = new uPlot(
    {
      width: host.clientWidth,
      height,
      hooks,
      padding: [10, 14, 0, 0],
      cursor: { y: false, points: { show: false } },
      legend: { markers: { width: 0, fill: (_plot, index) => series[index - 1]?.stroke } },
      scales: { x: { time: false, range: (_plot, from, to) => (last ? [from, to] : [0, 2]) }, y: { range: [0, top * 1.06 || 1] } },
      axes: [
        { ...axis, size: 28, grid: { show: false }, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 1e5] },
        { ...axis, size: 48, values: (_plot, ticks) => ticks.map(short) },
      ],
      series: [
        { label: "call", value: reading(calls) },
        ...series.map(({ values, ...options }) => ({ points: { show: !last }, spanGaps: true, value: reading(values), ...options })),
      ],
    },
    [calls, ...columns],
    host,
  );
  host.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -last, End: last }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const index = Math.min(last, Math.max(0, (plot.cursor.idx ?? last) + step * (event.shiftKey ? 10 : 1)));
    plot.setScale("x", { min: 1, max: last + 1 });
    plot.setCursor({ left: plot.valToPos(index + 1, "x"), top: 0 });
  };
  return plot;
}

/** How high the waterline's axis goes: to the window if the runs come near it, and never far above it. */
function waterlineTop({ runs, thresholds }) {
  const size = largest(thresholds.window);
  const peak = largest(runs.map((run) => largest(run.tokens)));
  const compacted = largest(runs.filter((run) => run.name !== "no compaction").map((run) => largest(run.tokens)));
  return peak < size * 0.6 ? peak : Math.max(size, compacted, Math.min(peak, size * 1.5));
}

function waterline(host, story, chosen, choose) {
  const runs = [...story.runs].reverse();
  const top = waterlineTop(story);
  const place = (plot, edit, inCanvas) => [
    plot.valToPos(edit.call + 1, "x", inCanvas),
    plot.valToPos(Math.min(top, edit.after), "y", inCanvas),
  ];

  function drawThresholds(plot) {
    const { ctx, bbox } = plot;
    let lowestLabel = 0;
    for (const [name, values] of Object.entries(story.thresholds)) {
      ctx.beginPath();
      values.forEach((value, index) => ctx.lineTo(plot.valToPos(index + 1, "x", true), plot.valToPos(value, "y", true)));
      ctx.setLineDash(name === "window" ? [] : [3 * devicePixelRatio, 4 * devicePixelRatio]);
      ctx.strokeStyle = ctx.fillStyle = colour(name === "window" ? "red" : "quiet");
      ctx.stroke();
      const line = plot.valToPos(values[0], "y", true);
      if (line < bbox.top) continue;
      const y = Math.max(line + (name === "limit" ? 9 : -8) * devicePixelRatio, lowestLabel + 14 * devicePixelRatio);
      const label = [`${name} ${short(values[0])}`, bbox.left + 6 * devicePixelRatio, (lowestLabel = y)];
      ctx.save();
      ctx.setLineDash([]);
      Object.assign(ctx, { strokeStyle: colour("paper"), lineWidth: 4 * devicePixelRatio, lineJoin: "round" });
      ctx.strokeText(...label);
      ctx.restore();
      ctx.fillText(...label);
    }
  }

  function drawMarks(plot) {
    const { ctx } = plot;
    const colours = Object.fromEntries(Object.entries(LEVEL_MARKS).map(([level, mark]) => [level, colour(mark[1])]));
    const taken = new Set();
    ctx.textAlign = "center";
    ctx.setLineDash([]);
    for (const edit of story.edits) {
      const [x, y] = place(plot, edit, true);
      const spot = `${edit.level} ${Math.round(x / 4)} ${Math.round(y / 4)}`;
      ctx.strokeStyle = ctx.fillStyle = colours[edit.level];
      if (!taken.has(spot)) ctx.fillText(LEVEL_MARKS[edit.level][0], x, y);
      taken.add(spot);
      if (edit !== chosen()) continue;
      ctx.beginPath();
      ctx.arc(x, y, 10 * devicePixelRatio, 0, 2 * Math.PI);
      ctx.stroke();
    }
  }

  function draw(plot) {
    const { ctx, bbox } = plot;
    const margin = 12 * devicePixelRatio;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - margin / 2, bbox.top - margin, bbox.width + margin * 1.5, bbox.height + margin);
    ctx.clip();
    Object.assign(ctx, { font: `${12 * devicePixelRatio}px system-ui, sans-serif`, lineWidth: devicePixelRatio });
    Object.assign(ctx, { textAlign: "left", textBaseline: "middle" });
    drawThresholds(plot);
    drawMarks(plot);
    ctx.restore();
  }

  const plot = chart(host, {
    height: 320,
    top,
    hooks: { draw: [draw] },
    columns: runs.map((run) => run.tokens),
    series: runs.map(({ name, tokens }) => ({
      label: name,
      values: tokens,
      stroke: colour(RUN_COLOURS[name]),
      width: name === "ebbtide" ? 2 : 1.5,
      dash: name === "no compaction" ? [6, 4] : undefined,
      fill: name === "ebbtide" ? `${colour("blue")}22` : undefined,
    })),
  });
  // A mark on the first or last call reaches outside the plotting area.
  plot.over.parentElement.onclick = ({ clientX, clientY }) => {
    const { left, top } = plot.over.getBoundingClientRect();
    const distances = story.edits.map((edit) => place(plot, edit)).map(([x, y]) => Math.hypot(left + x - clientX, top + y - clientY));
    const nearest = distances.reduce((best, distance, index) => (distance < distances[best] ? index : best), 0);
    if (distances[nearest] < 24) choose(nearest);
  };
  return plot;
}

function fill(host, story) {
  let sums = story.runs[0].tokens.map(() => 0);
  let results = 0;
  const layers = story.fill.map(([label, values]) => {
    sums = sums.map((sum, index) => sum + values[index]);
    const paint = colour(Object.hasOwn(FILL_COLOURS, label) ? FILL_COLOURS[label] : RESULT_COLOURS[results++]);
    return { sums, series: { label, values, stroke: paint, fill: paint, width: 0 } };
  });
  // The tallest layer is painted first, and each lower one over it.
  layers.reverse();
  return chart(host, {
    height: 240,
    top: largest(sums),
    columns: layers.map((layer) => layer.sums),
    series: layers.map((layer) => layer.series),
  });
}
