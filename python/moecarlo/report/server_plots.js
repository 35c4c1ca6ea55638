// The plots of simulated servers: those of serve and size.

const UNUSABLE = "Hollow points are overloads.";

function ttftPlot(view) {
  const target = targetLines(view, "max_ttft_ms", "y", Math.log10);
  const heights = [...distinct(view.rows, values.ttft_ms_p90), ...target.shapes.map((line) => line.y0)];
  return [
    seriesTraces(view, "requests_per_s", "ttft_ms_p90"),
    { xaxis: axis("requests completed per second", { rangemode: "tozero" }), yaxis: logAxis("p90 TTFT (ms)", heights), ...target },
  ];
}

const tpotPlot = (view) => [
  seriesTraces(view, "output_tokens_per_s_per_gpu", "tpot_ms_p90"),
  {
    xaxis: axis("output tokens/s per GPU", { rangemode: "tozero" }), yaxis: axis("p90 TPOT (ms)", { rangemode: "tozero" }),
    ...targetLines(view, "max_tpot_ms", "y"),
  },
];

const PLOTS = [
  { title: "TTFT against load", caption: "Down and right is better.", make: ttftPlot },
  has("tpot_ms_p90") && { title: "TPOT against throughput", caption: "Down and right is better.", make: tpotPlot },
  {
    title: "Where the GPU time goes",
    caption: `The chosen point and the best, ${MOST_BARS} at most.`,
    make: (view) => splitPlot(view, "%", "share of GPU time (%)"),
  },
].filter(Boolean);

function batchPlot(samples) {
  const trace = {
    ...samples.batches, type: "heatmap", colorscale: "Viridis", colorbar: { thickness: 10 },
    hovertemplate: "rank %{y} at %{x} s: %{z} requests<extra></extra>",
  };
  const ranks = axis("attention rank", { type: "category", autorange: "reversed", nticks: 10 });
  return [[{ ...trace, y: trace.z.map((_, rank) => rank) }], { xaxis: axis("time (s)"), yaxis: ranks, showlegend: false }];
}

const DETAILS = [
  { title: "TTFT", caption: "Over all requests.", needs: "ttft_ms", make: oneLine("ttft_ms", "TTFT (ms)", "requests within it (%)") },
  { title: "TPOT", caption: "Over all requests.", needs: "tpot_ms", make: oneLine("tpot_ms", "TPOT (ms)", "requests within it (%)") },
  { title: "Each rank's batch", caption: "With two pools, the ranks that decode come first.", needs: "batches", make: batchPlot },
  { title: "The queue", caption: "Requests that wait for a place in a batch.", needs: "queue", make: oneLine("queue", "time (s)", "requests") },
];
