"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const DAY = 86400000;
const YEAR = 365.25;

// Users' text enters the page only here, and only as text.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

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

function drawSeries(zone) {
  const chart = byId("series");
  const { width, height } = chart.getBoundingClientRect();
  const points = [...zone.series, ...zone.samples];
  chart.replaceChildren();
  byId("zone-reason").textContent = zone.sentence;
  byId("series-key").textContent = [
    zone.series.length && `● the zone's mean, ${data.monthly ? "as monthly medians" : "on each pass"}`,
    zone.samples.length && "◇ field sample",
    zone.percent !== null && "— Sen's slope",
  ].filter(Boolean).join("\u2003");
  if (!points.length) return add(chart, "text", { x: 0, y: 40 }, "No pass saw enough of this zone.");

  const days = points.map(([day]) => day).sort((a, b) => a - b);
  const logs = points.map(([, value]) => Math.log10(value)).sort((a, b) => a - b);
  const [first, last, low, high] = [days[0] - 20, days.at(-1) + 20, logs[0] - 0.15, logs.at(-1) + 0.15];
  const x = linear(first, last, 44, width - 26);
  const y = linear(low, high, height - 24, 24);
  const steps = high - low > 3 ? [1] : high - low > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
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
  for (const [day, value] of zone.samples) {
    const diamond = `M${x(day) - 4} ${y(Math.log10(value))}l4-4l4 4l-4 4z`;
    add(add(chart, "path", { class: "sample", d: diamond }), "title", {}, `Sample of ${dateOf(day)}: ${value} mg/m³`);
  }
  for (const [day, value] of zone.series) {
    const dot = add(chart, "circle", { class: "day", cx: x(day), cy: y(Math.log10(value)), r: 3 });
    add(dot, "title", {}, `${dateOf(day)}: ${value} mg/m³`);
  }
  if (zone.percent !== null && zone.series.length) {
    const slope = Math.log10(1 + zone.percent / 100) / YEAR;
    const level = median(zone.series.map(([day, value]) => Math.log10(value) - slope * day));
    const [[start], [end]] = [zone.series[0], zone.series.at(-1)];
    add(chart, "line", { class: "fit", x1: x(start), x2: x(end), y1: y(level + slope * start), y2: y(level + slope * end) });
  }
}
