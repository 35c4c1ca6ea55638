// Plotly's traces and layouts. This chooses among the program's numbers, and computes none.
// A row is an index into the columns of `data`, and a view is {rows, colourKey, chosen, letters}, the last being
// the width of a plot.

const data = JSON.parse(document.getElementById("data").textContent);
const values = data.values;

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star", "hexagon"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const PART_COLOURS = {
  experts: "#0072B2", "experts' imbalance": "#D55E00", exchange: "#56B4E9", "exchange's imbalance": "#E69F00",
  rebalancing: "#CC79A7", attention: "#009E73", dense: "#8FD3BE", head: "#555555", "rest of the step": "#AAAAAA",
};
const INK = "#333";
const MOST_STYLES = SYMBOLS.length * DASHES.length;
const MOST_IN_LEGEND = 12;
const LEGEND_KEY_LETTERS = 16;
const MOST_BARS = 12;
const MANY_POINTS = 400;

// Plotly reads a subset of HTML in every label.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const has = (name) => values[name]?.some((value) => value !== null) ?? false;
const distinct = (rows, column) => [...new Set(rows.map((row) => column[row]))];
const describe = (row, keys) => keys.map((key) => key.phrases[key.ofRow[row]]).join(", ");

// Breaks a description between its keys, so that it fits a narrow plot.
function wrapped(text, letters) {
  const lines = [];
  for (const part of text.split(/(?<=,) /)) {
    if (lines.length && lines.at(-1).length + part.length < letters) lines.push(`${lines.pop()} ${part}`);
    else lines.push(part);
  }
  return lines.map(plain).join("<br>");
}

const lineCount = (label) => label.split("<br>").length;

function groupBy(rows, nameOf) {
  const groups = new Map();
  for (const row of rows) {
    const name = nameOf(row);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(row);
  }
  return groups;
}

// Of `keys`, those that tell rows apart further than `known` and the earlier ones do.
function tellingKeys(rows, keys, known = []) {
  const count = (among) => groupBy(rows, (row) => among.map((key) => key.ofRow[row]).join()).size;
  const telling = [...known];
  let groups = count(telling);
  for (const key of keys) {
    const more = count([...telling, key]);
    if (more > groups) telling.push(key);
    groups = more;
  }
  return telling.slice(known.length);
}

function colourOf(key, number) {
  if (!key) return data.colours[0];
  const count = key.texts.length;
  return count <= data.colours.length ? data.colours[number] : `hsl(${Math.round((280 * number) / count)},70%,42%)`;
}

// The keys that marker and dash tell apart: all but the colour's, the batch, and any that is on an axis.
function styleKeys(view, onAxis) {
  const free = data.keys.filter((key) => !key.isBatch && key.name !== onAxis);
  return tellingKeys(view.rows, free, view.colourKey ? [view.colourKey] : []);
}

function hoverText(row, names) {
  const lines = data.keys.map((key) => `${key.name}: ${key.texts[key.ofRow[row]]}`);
  for (const name of new Set([...names, "step_ms", "usd_per_million_tokens", "fits"])) {
    const isKey = data.keys.some((key) => key.name === name);
    if (!isKey && data.texts[name]?.[row]) lines.push(`${name}: ${data.texts[name][row]}`);
  }
  return lines.map(plain).join("<br>");
}

const legendEntry = (name, look) => ({ x: [null], y: [null], name, hoverinfo: "skip", ...look });

// A line along the batch for each combination of the other keys. Lines that look alike share a trace.
function seriesTraces(view, x, y, { joined = true, onAxis = null, rows = view.rows } = {}) {
  const colourKey = view.colourKey?.name === onAxis ? null : view.colourKey;
  const keys = styleKeys({ rows, colourKey }, onAxis);
  const inOrder = rows.filter((row) => values[y][row] !== null).sort((a, b) => values.point[a] - values.point[b]);
  const styles = [...groupBy(inOrder, (row) => describe(row, keys)).keys()];
  const styleNumbers = new Map(styles.map((name, number) => [name, styles.length <= MOST_STYLES ? number : 0]));
  const size = rows.length > MANY_POINTS ? 4 : 8;
  const look = (colour, style) => ({
    mode: joined && styles.length <= MOST_STYLES ? "lines+markers" : "markers",
    marker: { color: colour, size, symbol: SYMBOLS[style % SYMBOLS.length] },
    line: { color: colour, width: 1.5, dash: DASHES[style % DASHES.length] },
  });
  const traces = [];
  const byColour = [...groupBy(inOrder, (row) => colourKey?.ofRow[row] ?? 0)].sort((a, b) => a[0] - b[0]);
  for (const [number, coloured] of byColour) {
    const colour = colourOf(colourKey, number);
    for (const [style, alike] of groupBy(coloured, (row) => styleNumbers.get(describe(row, keys)))) {
      // A point that another would hide exactly is left out, which keeps a large sweep quick.
      const line = [...groupBy(alike, (row) => `${values[x][row]} ${values[y][row]}`).values()].map((same) => Math.min(...same));
      line.sort((a, b) => values.tokens_per_gpu[a] - values.tokens_per_gpu[b]);
      const trace = {
        x: line.map((row) => values[x][row]), y: line.map((row) => values[y][row]), customdata: line,
        hovertext: line.map((row) => hoverText(row, [x, y])), hoverinfo: "text", cliponaxis: false,
        showlegend: false, legendgroup: `colour ${number}`, ...look(colour, style),
      };
      // Hollow where the point does not fit in memory.
      if (line.some((row) => values.fits[row] === 0)) {
        trace.marker.symbol = line.map((row) => trace.marker.symbol + (values.fits[row] === 0 ? "-open" : ""));
      }
      traces.push(trace);
    }
    if (colourKey && byColour.length <= MOST_IN_LEGEND) {
      traces.push(legendEntry(plain(colourKey.phrases[number]), { ...look(colour, 0), legendgroup: `colour ${number}` }));
    }
  }
  if (keys.length && styles.length <= MOST_IN_LEGEND) {
    styles.forEach((name, style) => traces.push(legendEntry(wrapped(name, view.letters - LEGEND_KEY_LETTERS), look("#777", style))));
  }
  if (rows.includes(view.chosen)) {
    const marker = { symbol: "circle-open", size: 20, color: INK, line: { width: 2 } };
    const place = { x: [values[x][view.chosen]], y: [values[y][view.chosen]] };
    traces.push({ ...place, mode: "markers", marker, name: "chosen", hoverinfo: "skip", cliponaxis: false });
  }
  return traces;
}

const axis = (title, more = {}) => ({ title: { text: title, standoff: 6 }, automargin: true, ...more });

// Ticks at those of the values that are far enough apart to read.
function doublingAxis(title, rows, name) {
  const LEAST_GAP = 0.11;
  const all = distinct(rows, values[name]).sort((a, b) => a - b);
  const tickvals = [];
  for (const value of all) {
    if (!tickvals.length || value / tickvals.at(-1) >= (all.at(-1) / all[0]) ** LEAST_GAP) tickvals.push(value);
  }
  return axis(title, { type: "log", tickvals, tickformat: ",d" });
}

function paretoFront(rows) {
  const [speed, throughput] = [values.user_tokens_per_s, values.gpu_tokens_per_s];
  const usable = rows.filter((row) => values.fits[row] !== 0 && speed[row] !== null);
  const front = [];
  for (const row of usable.sort((a, b) => speed[b] - speed[a] || throughput[b] - throughput[a])) {
    if (!front.length || throughput[row] > throughput[front.at(-1)]) front.push(row);
  }
  return {
    x: front.map((row) => speed[row]), y: front.map((row) => throughput[row]), name: "Pareto front",
    mode: "lines", line: { color: "rgba(0,0,0,0.13)", width: 9 }, hoverinfo: "skip",
  };
}

function throughputPlot(view) {
  const measured = data.measured.map((curve, number) => ({
    ...curve, mode: "markers", marker: { symbol: `${SYMBOLS[(number + 1) % SYMBOLS.length]}-open`, size: 13, color: INK },
    hovertemplate: "%{x:.1f} per user, %{y:,.0f} per GPU<extra>%{fullData.name}</extra>",
  }));
  const targets = distinct(view.rows, values.min_user_speed).filter((target) => target !== null);
  const line = { color: INK, width: 1.5, dash: "dash" };
  return [
    [paretoFront(view.rows), ...seriesTraces(view, "user_tokens_per_s", "gpu_tokens_per_s"), ...measured],
    {
      xaxis: axis("tokens/s per user"), yaxis: axis("tokens/s per GPU", { rangemode: "tozero" }),
      shapes: targets.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })),
      annotations: targets.map((x) => ({ x, y: 1, yref: "paper", text: `target ${x}`, showarrow: false, xanchor: "left" })),
    },
  ];
}

// Names go above their bars, which leaves the bars a phone's whole width.
function splitPlot(view) {
  const rows = [...new Set([view.chosen, ...view.rows])].slice(0, MOST_BARS).sort((a, b) => a - b);
  const keys = tellingKeys(view.rows, data.keys);
  const names = rows.map((row) => wrapped(describe(row, keys.length ? keys : data.keys), view.letters));
  const pitch = Math.max(...names.map(lineCount)) + 1.2; // in lines of text
  const y = rows.map((_, place) => place * pitch);
  const traces = Object.entries(data.parts).map(([name, times]) => ({
    type: "bar", orientation: "h", name, y, x: rows.map((row) => times[row]), customdata: rows, width: 0.95,
    marker: { color: PART_COLOURS[name] }, hovertemplate: `${name}: %{x:.4g} ms<extra></extra>`,
  }));
  const annotations = rows.map((row, place) => {
    const text = row === view.chosen ? `<b>${names[place]}</b>` : names[place];
    const above = { x: 0, y: y[place] - 0.45, xanchor: "left", yanchor: "bottom", align: "left", borderpad: 0 };
    return { ...above, text, showarrow: false, font: { size: 11 } };
  });
  const yaxis = { visible: false, range: [y.at(-1) + 0.8, 0.4 - pitch] };
  return [traces, { barmode: "stack", xaxis: axis("ms per step"), yaxis, annotations, bodyHeight: 10 + 14 * pitch * rows.length }];
}

function widthPlot(view) {
  const others = tellingKeys(view.rows, data.keys.filter((key) => !key.isBatch)).filter((key) => key.name !== "ep");
  const usable = view.rows.filter((row) => values.fits[row] !== 0);
  const rivals = groupBy(usable, (row) => `${describe(row, others)} ${values.tokens_per_gpu[row]}`);
  const rows = [...rivals.values()].map((all) => all[0]); // rows come best first
  return [
    seriesTraces(view, "tokens_per_gpu", "ep", { onAxis: "ep", rows }),
    { xaxis: doublingAxis("tokens per GPU", view.rows, "tokens_per_gpu"), yaxis: doublingAxis("best EP width", view.rows, "ep") },
  ];
}

const againstBatch = (name, title, more) => (view) => [
  seriesTraces(view, "tokens_per_gpu", name),
  { xaxis: doublingAxis("tokens per GPU", view.rows, "tokens_per_gpu"), yaxis: axis(title, more) },
];

// Each roof runs through its own points and its ridge.
function rooflinePlot(view) {
  const priced = view.rows.filter((row) => values.ridge[row] !== null);
  const end = Math.max(...priced.map((row) => Math.max(values.intensity[row], values.ridge[row])));
  const roofs = [...groupBy(priced, (row) => `${values.ridge[row]} ${values.peak_tflops[row]}`).values()].map((rows) => {
    const [ridge, peak] = [values.ridge[rows[0]], values.peak_tflops[rows[0]]];
    const corners = [[ridge, peak], [end, peak], ...rows.map((row) => [values.intensity[row], values.roof_tflops[row]])];
    corners.sort((a, b) => a[0] - b[0]);
    const line = { color: "#999", width: 1 };
    return { x: corners.map((at) => at[0]), y: corners.map((at) => at[1]), mode: "lines", line, showlegend: false, hoverinfo: "skip" };
  });
  const log = { type: "log", dtick: 1, tickformat: ",~g" };
  return [
    [...roofs, ...seriesTraces(view, "intensity", "roof_tflops", { joined: false })],
    { xaxis: axis("arithmetic intensity (FLOP/byte)", log), yaxis: axis("roof (TFLOP/s)", { ...log, dtick: "D2" }) },
  ];
}

const varies = (name) => new Set(values[name]).size > 1;
const isOneGpu = values.ep.every((ep) => ep === 1);
const ratio = has("max_over_mean") ? "max_over_mean" : "estimated_max_over_mean";
// Widths are compared only where several were run at one batch.
const hasRivalWidths = [...groupBy([...values.ep.keys()], (row) => values.tokens_per_gpu[row]).values()].every(
  (rows) => distinct(rows, values.ep).length > 1,
);

const THROUGHPUT = { title: "Throughput against speed", caption: "Up and right is better.", make: throughputPlot };
const SPLIT = {
  title: has("step_ms") ? "The step's parts" : "The MoE layers' time",
  caption: `The chosen point and the best, ${MOST_BARS} at most.`,
  make: splitPlot,
};
const ROOFLINE = {
  title: "An expert on the roofline",
  caption: "Left of the ridge, reading weights sets the time.",
  make: rooflinePlot,
};
const IMBALANCE = {
  title: "Imbalance against batch",
  caption: has("max_over_mean") ? "1 is perfect balance." : "Estimated, for uniform routing.",
  make: againstBatch(ratio, "max/mean of GPU visits"),
};
const WIDTH = { title: "The best width", caption: "Among those that fit, at each batch.", make: widthPlot };
const TOUCHED = {
  title: "Experts touched",
  caption: "By the whole group, under uniform routing.",
  make: againstBatch("experts_touched", "experts with a visit", { type: "log", dtick: "D2", tickformat: ",~g" }),
};

// Those that the points have numbers for, the most telling first.
const PLOTS = [
  has("experts_touched") && isOneGpu && TOUCHED,
  has("gpu_tokens_per_s") && THROUGHPUT,
  has("step_ms") && SPLIT,
  has("intensity") && ROOFLINE,
  has("expert_ms") && !has("step_ms") && SPLIT,
  has(ratio) && !isOneGpu && IMBALANCE,
  has("expert_ms") && hasRivalWidths && varies("tokens_per_gpu") && WIDTH,
  has("experts_touched") && !isOneGpu && TOUCHED,
].filter(Boolean);

function spreadPlot(samples) {
  const trace = { ...samples.spread, mode: "lines", line: { color: data.colours[0] }, hovertemplate: "%{y:.0f}% are below %{x:.3f}<extra></extra>" };
  return [[trace], { xaxis: axis("max/mean in one layer-step"), yaxis: axis("layer-steps below it (%)"), showlegend: false }];
}

function loadPlot(samples) {
  const trace = {
    type: "heatmap", z: samples.loads, y: samples.layers, colorscale: "Viridis", colorbar: { thickness: 10 },
    hovertemplate: "layer %{y}, GPU %{x}: %{z} visits<extra></extra>",
  };
  return [[trace], { xaxis: axis("GPU", { tickformat: "d" }), yaxis: axis("layer", { type: "category", autorange: "reversed", nticks: 10 }), showlegend: false }];
}

function overTimePlot(samples) {
  const trace = { ...samples.overTime, mode: "lines", line: { color: data.colours[0], width: 1 } };
  return [[trace], { xaxis: axis("step"), yaxis: axis("max/mean, mean of layers"), showlegend: false }];
}

const DETAILS = [
  { title: "Spread of max/mean", caption: "Over the first steps.", needs: "spread", make: spreadPlot },
  { title: "Visits by layer and GPU", caption: "The mean of those steps.", needs: "loads", make: loadPlot },
  { title: "Imbalance over time", caption: "As popularity drifts and plans are renewed.", needs: "overTime", make: overTimePlot },
];
