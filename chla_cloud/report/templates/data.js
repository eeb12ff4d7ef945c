"use strict";
// What report/explorer.py packed, and the few helpers that all parts of the page share.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const VERDICT_COLOURS = {
  rising: "#b2182b", falling: "#2166ac", stable: "#14675a", inconclusive: "#9aa3ab", "too little data": "#e3e6e8",
};

// Users' text enters the page only as text, never as markup.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function unpack(text) {
  const letters = atob(text);
  const packed = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) packed[at] = letters.charCodeAt(at);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// Gives a function from a zone's number to its [day, value] pairs.
async function unpackPoints(points) {
  const counts = new Int32Array(await unpack(points.counts));
  const days = new Int32Array(await unpack(points.days));
  const steps = new Uint16Array(await unpack(points.values));
  const [stepsADecade, lowestPower] = data.logarithms;
  return (number) => {
    const start = counts.subarray(0, number).reduce((sum, count) => sum + count, 0);
    const pair = (_, at) => [days[start + at], 10 ** (steps[start + at] / stepsADecade + lowestPower)];
    return Array.from({ length: counts[number] }, pair);
  };
}

// For each row of the grid, its stretches of water: first column, length, and the place of the first in a layer.
async function unpackRuns() {
  const runs = new Int32Array(await unpack(data.runs));
  const byRow = [];
  for (let at = 0, offset = 0; at < runs.length; offset += runs[at + 2], at += 3) {
    (byRow[runs[at]] ??= []).push([runs[at + 1], runs[at + 2], offset]);
  }
  return byRow;
}

let zones, seriesOf, samplesOf, runsByRow;
async function unpackAll() {
  zones = JSON.parse(new TextDecoder().decode(await unpack(data.zones)));
  zones.forEach((zone, number) => (zone.number = number));
  [seriesOf, samplesOf, runsByRow] = await Promise.all([unpackPoints(data.series), unpackPoints(data.samples), unpackRuns()]);
}

const rounded = (value) => +value.toPrecision(value < 100 ? 2 : 3);
const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(1);
