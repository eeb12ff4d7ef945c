// Paints the part of the map that is in view. Only water is held, so a country's lakes cost no more than one bay.
// A `view` has the map's west and north edges in metres, and the screen pixels to a metre.
const FIRST_MARK = 240;
const SMALLEST_OUTLINE = 9; // screen pixels; a smaller zone is a dot
const [pixelHeight, pixelWidth] = data.pixel;

async function unpackLayer(layer) {
  if (!layer.levels) return {};
  const palette = new Uint8Array(4 * 256);
  layer.colours?.forEach((colour, level) => palette.set([...colour, 255], 4 * level));
  layer.marks.forEach((mark, number) => {
    const colour = [1, 3, 5].map((at) => parseInt(mark.colour.slice(at, at + 2), 16));
    palette.set([...colour, mark.ground && data.backdrop ? 0 : 255], 4 * (FIRST_MARK + number));
  });
  return { levels: new Uint8Array(await unpack(layer.levels)), palette };
}

function levelAt(layer, x, y) {
  const column = Math.floor(x / pixelWidth);
  const run = runsByRow[Math.floor(y / pixelHeight)]?.find(([first, length]) => first <= column && column < first + length);
  return run && layer.unpacked.levels?.[run[2] + column - run[0]];
}

function paintPixels(context, layer, view) {
  const { levels, palette } = layer.unpacked;
  if (!levels) return;
  const span = (from, to, size, whole) => {
    const [low, high] = [from / size, to / size].sort((a, b) => a - b);
    return [Math.max(Math.floor(low), 0), Math.min(Math.ceil(high), Math.ceil(whole / size))];
  };
  const [top, bottom] = span(view.north, view.north - view.height / view.scale, pixelHeight, data.size[0]);
  const [left, right] = span(view.west, view.west + view.width / view.scale, pixelWidth, data.size[1]);
  if (top >= bottom || left >= right) return;
  const merged = Math.max(Math.floor(1 / Math.abs(pixelWidth * view.scale * devicePixelRatio)), 1);
  const image = new ImageData(Math.ceil((right - left) / merged), Math.ceil((bottom - top) / merged));
  const [cells, colours] = [new Uint32Array(image.data.buffer), new Uint32Array(palette.buffer)];
  for (let row = top; row < bottom; row++) {
    const line = Math.floor((row - top) / merged) * image.width;
    for (const [first, length, offset] of runsByRow[row] ?? []) {
      for (let column = Math.max(first, left); column < Math.min(first + length, right); column++) {
        const [level, cell] = [levels[offset + column - first], line + Math.floor((column - left) / merged)];
        if (level < FIRST_MARK || !cells[cell]) cells[cell] = colours[level];
      }
    }
  }
  const source = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  source.getContext("2d").putImageData(image, 0, 0);
  context.save();
  context.translate((left * pixelWidth - view.west) * view.scale, (view.north - top * pixelHeight) * view.scale);
  context.scale(merged * pixelWidth * view.scale, -merged * pixelHeight * view.scale);
  context.imageSmoothingEnabled = false;
  context.drawImage(source, 0, 0);
  context.restore();
}

const isDot = (zone, scale) => Math.max(zone.bounds[2] - zone.bounds[0], zone.bounds[3] - zone.bounds[1]) * scale < SMALLEST_OUTLINE;

function outlineOf(zone, toX = (x) => x, toY = (y) => y) {
  const path = new Path2D();
  for (const line of zone.outline) {
    path.moveTo(toX(line[0]), toY(line[1]));
    for (let at = 2; at < line.length; at += 2) path.lineTo(toX(line[at]), toY(line[at + 1]));
  }
  return path;
}

function dotColour(zone, layer) {
  if (!layer.levels) return VERDICT_COLOURS[zone.verdict];
  let level = levelAt(layer, ...zone.middle);
  if (layer === data.layers[0] && zone.mean !== null && layer.readings) {
    level = Math.max(layer.readings.findLastIndex((reading) => reading <= zone.mean), 0);
  }
  return level === undefined ? "white" : `rgb(${layer.unpacked.palette.subarray(4 * level, 4 * level + 3)})`;
}

// The zones come in order of importance, so the first are painted last, on top.
function paintZones(context, layer, view, shown, chosen) {
  const [toX, toY] = [(x) => (x - view.west) * view.scale, (y) => (view.north - y) * view.scale];
  const radius = shown.length > 5000 ? 2 : shown.length > 500 ? 3 : 4.5;
  for (const zone of [...shown.toReversed(), chosen]) {
    const [west, south, east, north] = zone.bounds;
    if (toX(east) < 0 || toX(west) > view.width || toY(south) < 0 || toY(north) > view.height) continue;
    let path = new Path2D();
    if (isDot(zone, view.scale)) path.arc(toX(zone.middle[0]), toY(zone.middle[1]), zone === chosen ? radius + 2 : radius, 0, 7);
    else path = outlineOf(zone, toX, toY);
    if (isDot(zone, view.scale) || (!layer.levels && zone.area)) {
      context.fillStyle = dotColour(zone, layer);
      context.fill(path, "evenodd");
    }
    const stands = zone === chosen && zones.length > 1;
    context.strokeStyle = stands ? "#ff7f0e" : "#1c2730b0";
    context.lineWidth = stands ? 3 : zones.length > 30 ? 0.6 : 1.2;
    context.stroke(path);
  }
}

// The smallest zone at a place, so that one inside another can be chosen.
function zoneAt(context, x, y, scale, shown) {
  const reach = 7 / scale;
  const distance = (zone) => Math.hypot(zone.middle[0] - x, zone.middle[1] - y);
  const holds = (zone) => {
    const [west, south, east, north] = zone.bounds;
    if (x < west - reach || x > east + reach || y < south - reach || y > north + reach) return false;
    if (isDot(zone, scale)) return distance(zone) < reach;
    context.resetTransform();
    context.lineWidth = 2 * reach;
    return zone.area ? context.isPointInPath(outlineOf(zone), x, y, "evenodd") : context.isPointInStroke(outlineOf(zone), x, y);
  };
  const size = (zone) => (isDot(zone, scale) ? distance(zone) - reach : zone.area);
  return shown.filter(holds).sort((a, b) => size(a) - size(b))[0];
}
