// A zone through time.
const DAY = 86400000;
const YEAR = 365.25;

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const dateOf = (day) => new Date(day * DAY).toISOString().slice(0, 10);
const linear = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

function timeTicks(first, last, room) {
  const months = [1, 3, 6, 12, 24, 60].find((step) => (last - first) / 30.4 / step < room) ?? 120;
  const ticks = [];
  for (let month = 0, year = new Date(first * DAY).getUTCFullYear(); ; month += months) {
    const day = Date.UTC(year, month) / DAY;
    if (day > last) return ticks;
    if (day >= first) ticks.push([day, dateOf(day).slice(0, months < 12 ? 7 : 4)]);
  }
}

function seriesKey(zone) {
  const medians = (points) => (points.medians ? `, as ${points.medians} medians` : "");
  return [
    seriesOf(zone.number).length && `● the zone's mean${medians(data.series)}`,
    samplesOf(zone.number).length && `◇ field sample${medians(data.samples)}`,
    zone.percent !== null && "— the estimated trend",
  ].filter(Boolean).join("\u2003");
}

// The day and the logarithm at each end of a line through the middle of the series.
function trendLine(series, percent) {
  if (percent === null || !series.length) return [];
  const slope = Math.log10(1 + percent / 100) / YEAR;
  const level = median(series.map(([day, value]) => Math.log10(value) - slope * day));
  return [series[0], series.at(-1)].map(([day]) => [day, level + slope * day]);
}

// Returns the points in order of time, each with its place on the chart and its reading.
function drawSeries(chart, zone, width, height) {
  const [series, samples] = [seriesOf(zone.number), samplesOf(zone.number)];
  const points = [...series, ...samples];
  chart.replaceChildren();
  if (!points.length) {
    add(chart, "text", { x: 0, y: 40 }, "On no date was enough of this zone seen.");
    return [];
  }

  const days = points.map(([day]) => day).sort((a, b) => a - b);
  const line = trendLine(series, zone.percent);
  const logs = [...points.map(([, value]) => Math.log10(value)), ...line.map(([, log]) => log)].sort((a, b) => a - b);
  const [first, last, low, high] = [days[0] - 20, days.at(-1) + 20, logs[0] - 0.15, logs.at(-1) + 0.15];
  const x = linear(first, last, 44, width - 26);
  const y = linear(low, high, height - 24, 24);
  const steps = high - low > 3 ? [1] : high - low > 0.7 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  for (let power = Math.floor(low); power < high; power++) {
    for (const step of steps) {
      const log = power + Math.log10(step);
      if (log < low || log > high) continue;
      add(chart, "line", { class: "grid", x1: 44, x2: width - 26, y1: y(log), y2: y(log) });
      add(chart, "text", { x: 38, y: y(log) + 4, "text-anchor": "end" }, +(10 ** log).toPrecision(2));
    }
  }
  add(chart, "text", { x: 0, y: 14 }, "Chl-a, mg/m³");
  for (const [day, label] of last - first > 90 ? timeTicks(first, last, width / 80) : [[days[0], dateOf(days[0])]]) {
    add(chart, "line", { class: "grid", x1: x(day), x2: x(day), y1: 24, y2: height - 20 });
    add(chart, "text", { x: x(day), y: height - 6, "text-anchor": "middle" }, label);
  }
  const placed = ([day, value], what) => ({
    x: x(day), y: y(Math.log10(value)), reading: `${what}${dateOf(day)}: ${rounded(value)} mg/m³`,
  });
  const diamonds = samples.map((point) => placed(point, "Sample of "));
  const dots = series.map((point) => placed(point, data.series.medians ? "About " : ""));
  for (const point of diamonds) add(chart, "path", { class: "sample", d: `M${point.x - 4} ${point.y}l4-4l4 4l-4 4z` });
  for (const point of dots) add(chart, "circle", { class: "day", cx: point.x, cy: point.y, r: 3 });
  if (line.length) add(chart, "line", { class: "fit", x1: x(line[0][0]), y1: y(line[0][1]), x2: x(line[1][0]), y2: y(line[1][1]) });
  return [...dots, ...diamonds].sort((a, b) => a.x - b.x);
}

// The chart beside the map, whose points can be read by pointer, by touch and by keyboard.
function showSeries(zone) {
  const chart = byId("series");
  if (!chart) return;
  const { width, height } = chart.getBoundingClientRect();
  const points = drawSeries(chart, zone, width, height);
  const ring = add(chart, "circle", { class: "ring" });
  let current = points.length;
  byId("series-key").textContent = seriesKey(zone);
  byId("point").textContent = "";

  function read(number) {
    if (!points.length) return;
    current = Math.max(0, Math.min(number, points.length - 1));
    for (const [name, value] of Object.entries({ cx: points[current].x, cy: points[current].y, r: 7 })) ring.setAttribute(name, value);
    byId("point").textContent = points[current].reading;
  }
  chart.onpointermove = chart.onpointerdown = (event) => {
    const { left, top } = chart.getBoundingClientRect();
    const distances = points.map((point) => Math.hypot(point.x + left - event.clientX, point.y + top - event.clientY));
    read(distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity)));
  };
  chart.onkeydown = (event) => {
    const number = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: points.length }[event.key];
    if (number === undefined) return;
    event.preventDefault();
    read(number);
  };
}

function drawPrintedSeries() {
  for (const chart of document.querySelectorAll("[data-series]")) {
    const zone = zones[chart.dataset.series];
    drawSeries(chart, zone, chart.viewBox.baseVal.width, chart.viewBox.baseVal.height);
    chart.nextElementSibling.textContent = seriesKey(zone);
  }
}
