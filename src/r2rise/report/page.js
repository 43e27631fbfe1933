// Plotly reads markup in its labels, so no name that a user chose is ever given to it.
const data = JSON.parse(document.getElementById("data").textContent);
const BLUE = "#0072b2", VERMILION = "#d55e00", GREY = "#777777";
const RED_TO_BLUE = ["#b2182b", "#ef8a62", "#f7f7f7", "#67a9cf", "#2166ac"].map((colour, i) => [i / 4, colour]);
const FRAME_MILLISECONDS = 120;

const axis = (text, more) => ({ title: { text }, automargin: true, ...more });

function plot(element, traces, layout) {
  const margin = { t: 10, r: 10, b: 40, l: 50 };
  // Plotly's own toolbar has a button that uploads the chart's data, and is wide enough to cover a legend.
  const config = { displaylogo: false, responsive: true, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]] };
  return Plotly.react(element, traces, { margin, ...layout }, config);
}

function withIntervals(points) {
  const reach = (end) => points.map((point) => (point[end] === null ? 0 : Math.abs(point[end] - point.mean)));
  return { y: points.map((point) => point.mean), error_y: { array: reach("high"), arrayminus: reach("low"), thickness: 1 } };
}

function playStrip(canvas, clip) {
  const strip = new Image(), count = clip.actions[0].length;
  strip.onload = () => {
    if (canvas.strip !== strip) return;
    [canvas.width, canvas.height] = [strip.width / count, strip.height];
    let frame = 0;
    const show = () => canvas.getContext("2d").drawImage(strip, -(frame++ % count) * strip.width / count, 0);
    show();
    canvas.timer = setInterval(show, FRAME_MILLISECONDS);
  };
  canvas.strip = strip;
  strip.src = "data:image/webp;base64," + clip.strip;
}

function showSnippet(root, section, source, j) {
  const find = (selector) => root.querySelector(".clip " + selector);
  const clip = source.clips[j], canvas = find("canvas");
  find("h3").textContent = `Episode ${source.episode[j]}, frames ${source.start[j]}–${source.stop[j] - 1}`;
  find("p").textContent = [
    `Score ${section.score[j]} ± ${section.stderr[j]}.`,
    `Agreement when dropped: ${section.dropped_agreement[j] ?? "unknown"}.`,
    source.planted?.[j] ? "Planted." : "",
    clip ? "" : "To keep this page small, it holds the frames of the most extreme snippets only.",
  ].join(" ");
  clearInterval(canvas.timer);
  canvas.strip = null;
  canvas.hidden = !clip?.strip;
  if (!clip) return Plotly.purge(find(".trace"));
  if (clip.strip) playStrip(canvas, clip);
  const lines = (rows, name, yaxis, shape) =>
    rows.map((y, i) => ({ y, x0: source.start[j], dx: clip.every, name: `${name} ${i}`, yaxis, mode: "lines+markers", marker: { size: 3 }, line: { shape } }));
  plot(find(".trace"), [...lines(clip.actions, "action", "y", "hv"), ...lines(clip.observations ?? [], "obs", "y2", "linear")], {
    height: clip.strip ? 130 : 380,
    showlegend: false,
    xaxis: axis("frame"),
    yaxis: axis("action", { domain: [0, clip.strip ? 1 : 0.25] }),
    yaxis2: axis("observation", { domain: [0.32, 1] }),
  });
}

async function drawHeatmap(root, section, source) {
  const element = root.querySelector(".heatmap"), cells = [];
  const width = source.start.reduce((widest, start, j) => Math.max(widest, source.stop[j] - start), 1);
  source.grid.forEach((row, y) => row.forEach((j, x) => j >= 0 && (cells[j] = { x: (x + 0.5) * width, y })));
  const each = (value) => source.grid.map((row) => row.map((j) => (j < 0 ? null : value(j))));
  const planted = cells.filter((_, j) => source.planted?.[j]);
  const rows = source.grid.map((_, y) => y), wraps = rows.length > source.episode.at(-1) + 1;
  const ticks = rows.filter((y) => y % Math.ceil(rows.length / 12) === 0);
  await plot(element, [
    {
      type: "heatmap", z: each((j) => section.score[j]), x0: width / 2, dx: width,
      text: each((j) => `episode ${source.episode[j]}, frames ${source.start[j]}–${source.stop[j] - 1}`),
      hovertemplate: "%{text}<br>score %{z}<extra></extra>", hoverongaps: false,
      colorscale: RED_TO_BLUE, zmin: section.range[0], zmax: section.range[1], colorbar: { thickness: 12, title: { text: "score" } },
      opacity: section.summary.map.signal ? 1 : 0.3,
    },
    { x: planted.map((cell) => cell.x), y: planted.map((cell) => cell.y), mode: "markers", marker: { size: 3, color: "black" }, hoverinfo: "skip" },
  ], {
    plot_bgcolor: "#dcdfe3", showlegend: false,
    xaxis: axis("frame", { showgrid: false, zeroline: false, range: [0, source.grid[0].length * width] }),
    yaxis: axis("episode", {
      showgrid: false, zeroline: false, range: [rows.length - 0.5, -0.5], tickformat: ",d",
      ...((wraps || rows.length < 12) && { tickvals: ticks, ticktext: ticks.map((y) => source.episode[source.grid[y][0]]) }),
    }),
  });

  const select = (j) => {
    const { x, y } = cells[j];
    Plotly.relayout(element, { shapes: [{ x0: x - width / 2, x1: x + width / 2, y0: y - 0.5, y1: y + 0.5, line: { width: 2 } }] });
    showSnippet(root, section, source, j);
  };
  element.on("plotly_click", ({ points: [{ pointIndex: [y, x] }] }) => source.grid[y][x] >= 0 && select(source.grid[y][x]));
  for (const row of root.querySelectorAll("tr[data-snippet]")) {
    row.onclick = () => select(Number(row.dataset.snippet));
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  }
  root.querySelector(".planted")?.addEventListener("change", (event) => Plotly.restyle(element, { visible: event.target.checked }, 1));
  select(section.snippets.Worst[0]);
}

function drawCharts(root, section) {
  const yaxis = axis("return (95% interval)"), curation = section.summary.curation;
  if (section.curves.length) {
    const lines = [["most", "most important", BLUE], ["least", "least important", VERMILION], ["random", "random", GREY]];
    plot(root.querySelector(".curves"), lines.map(([line, name, color]) => {
      const points = section.curves.filter((point) => point.line === line);
      return { x: points.map((point) => point.percent_kept), ...withIntervals(points), name, line: { color } };
    }), { xaxis: axis("snippets kept (%)"), yaxis, legend: { orientation: "h", y: 1.12 } });
  }
  if (curation) {
    const { chosen, all, random } = curation.returns;
    const x = ["chosen set", "all data", "random, same size"];
    plot(root.querySelector(".curation"), [{ type: "bar", x, ...withIntervals([chosen, all, random]), marker: { color: [BLUE, VERMILION, GREY] } }], { yaxis });
  }
}

data.sections.forEach((section, i) => {
  const root = document.getElementById("map-" + i);
  drawHeatmap(root, section, data.sources[section.source]);
  drawCharts(root, section);
});
