// The slide's viewer. Places are in level-0 pixels, and `view` turns them into CSS pixels.
const $ = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const bytes = base64 => Uint8Array.from(atob(base64), character => character.charCodeAt(0));
const themeColour = name => getComputedStyle(document.documentElement).getPropertyValue(name);

// All outlines of one kind, as one path.
function outlinesOf(kind) {
  const path = new Path2D();
  for (const node of all(`data.${kind}`)) {
    const vertices = new Float64Array(bytes(node.value).buffer);
    path.moveTo(vertices[0], vertices[1]);
    for (let i = 2; i < vertices.length; i += 2) path.lineTo(vertices[i], vertices[i + 1]);
    path.closePath();
  }
  return path;
}

// The legend's bar, as a CSS gradient.
function gradientOf(palette) {
  const stops = [];
  for (let at = 0; at < palette.length; at += 4)
    stops.push(`rgba(${palette.slice(at, at + 3)},${palette[at + 3] / 255})`);
  return `linear-gradient(to right, ${stops})`;
}

// As HeatScale::text() writes it.
function valueText(value, {digits, signed, unit}) {
  const significant = Math.max(Number(digits), Math.trunc(Math.abs(value)).toFixed().length);
  const format = {maximumSignificantDigits: Math.min(significant, 21), useGrouping: false,
                  signDisplay: signed === 'true' ? 'exceptZero' : 'auto'};
  return value.toLocaleString('en', format) + unit;
}

function start(stage) {
  const [width, height, cellSide, tileSide, mpp] = ['width', 'height', 'cell', 'tile', 'mpp'].map(
      name => Number(stage.dataset[name]));
  const cells = Float64Array.from(new BigInt64Array(bytes(stage.dataset.cells).buffer), Number);  // x, y, x, y...
  const overview = $('#overview');
  const [drawn, cutOuts, regions] = ['inside', 'cut-out', 'region'].map(outlinesOf);
  const layers = all('[data-shades]').map((input, i) => ({
    input,
    legend: all('.legend')[i],
    shades: bytes(input.dataset.shades),
    palette: bytes(input.dataset.palette),  // Red, green, blue and opacity.
    values: new Float32Array(bytes(input.dataset.values).buffer),
    // Each layer has a canvas of its own, so that CSS can fade one into the next.
    canvas: stage.insertBefore(document.createElement('canvas'), $('#marks')),
  }));
  const shownLayer = () => layers.find(layer => layer.input.checked);
  const view = {x: 0, y: 0, scale: 1};  // The place at the stage's centre, and CSS pixels to one of level 0.
  let chosenTile = null, drawPending = false;

  const scaleFor = (across, down) => Math.min(stage.clientWidth / across, stage.clientHeight / down);
  const toSlide = (left, top) => [view.x + (left - stage.clientWidth / 2) / view.scale,
                                  view.y + (top - stage.clientHeight / 2) / view.scale];
  function pointedAt(event) {
    const box = stage.getBoundingClientRect();
    return toSlide(event.clientX - box.left, event.clientY - box.top);
  }

  // Clears a canvas, and gives its context the slide's coordinates.
  function begin(canvas) {
    canvas.width = Math.round(stage.clientWidth * devicePixelRatio);
    canvas.height = Math.round(stage.clientHeight * devicePixelRatio);
    const context = canvas.getContext('2d'), scale = view.scale * devicePixelRatio, [left, top] = toSlide(0, 0);
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    return context;
  }

  // Sets pixels directly: fillRect is too slow for 100,000 cells, and leaves seams between them.
  // Of the cells that share a pixel, the most opaque gets it. Opacity is the highest byte, so that is the largest.
  function paintCells(canvas, colourOf) {
    const context = begin(canvas), {a: scale, e: dx, f: dy} = context.getTransform();
    const image = context.createImageData(canvas.width, canvas.height), pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < cells.length / 2; ++i) {
      const x = cells[2 * i] * scale + dx, y = cells[2 * i + 1] * scale + dy, side = Math.max(cellSide * scale, 1);
      const overlap = Number.isInteger(cellSide) ? 0 : Math.min(scale, 0.5);  // The next corner may be rounded up.
      const left = Math.max(Math.round(x), 0), right = Math.min(Math.round(x + side + overlap), image.width);
      const bottom = Math.min(Math.round(y + side + overlap), image.height), colour = colourOf(i);
      for (let row = Math.max(Math.round(y), 0); row < bottom && left < right; ++row) {
        const end = row * image.width + right;
        for (let at = row * image.width + left; at < end; ++at) pixels[at] = Math.max(pixels[at], colour);
      }
    }
    context.putImageData(image, 0, 0);
  }

  // `thickness` and `dashes` are in CSS pixels.
  function stroke(context, path, colour, thickness, dashes = []) {
    context.setLineDash(dashes.map(length => length / view.scale));
    Object.assign(context, {strokeStyle: colour, lineWidth: thickness / view.scale, lineJoin: 'round'}).stroke(path);
  }

  function drawMarks() {
    const context = begin($('#marks'));
    if (chosenTile) {
      const square = [Number(chosenTile.dataset.x), Number(chosenTile.dataset.y), tileSide, tileSide];
      const picture = chosenTile.querySelector('img'), frame = new Path2D();
      if (picture) context.drawImage(picture, ...square);
      frame.rect(...square);
      stroke(context, frame, '#fff', 4);
      stroke(context, frame, themeColour('--blue'), 2);
    }
    // A region's band lies between an annotation's white edge and its black line, so both show where they coincide.
    const annotated = $('#outlined').checked && !$('#outlined').parentNode.hidden;
    if (annotated) [drawn, cutOuts].forEach(path => stroke(context, path, '#fff', 4));
    const band = Math.min(annotated ? 4 : 2, cellSide * view.scale / 5);  // Or it would hide small cells' colours.
    if ($('#predicted').checked) stroke(context, regions, themeColour('--region'), band);
    if (annotated) {
      stroke(context, drawn, themeColour('--annotation'), 2);
      stroke(context, cutOuts, themeColour('--annotation'), 2, [6, 4]);
    }
  }

  // The longest bar of 1, 2 or 5 times a power of ten that fits.
  function drawScaleBar() {
    const perPixel = (mpp || 1) / view.scale, room = 160 * perPixel, power = 10 ** Math.floor(Math.log10(room));
    const length = Number((power * [5, 2, 1].find(factor => factor * power <= room * 1.001)).toPrecision(1));
    $('#scale i').style.width = `${length / perPixel}px`;
    $('#scale span').textContent = !mpp ? `${length} px` : length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
  }

  function draw() {
    drawPending = false;
    if (stage.clientWidth === 0) return;
    if (overview) {
      const downsample = Number(overview.dataset.downsample), context = begin($('#tissue'));
      context.imageSmoothingQuality = 'high';
      context.drawImage(overview, 0, 0, overview.naturalWidth * downsample, overview.naturalHeight * downsample);
    } else {
      paintCells($('#tissue'), () => 0xffd7d7d7);
    }
    const {canvas, shades, palette} = shownLayer() ?? {};
    if (canvas) {
      const tints = new Uint32Array(palette.buffer);
      paintCells(canvas, i => tints[shades[i]]);
    }
    drawMarks();
    drawScaleBar();
  }

  function moveTo(x, y, scale) {
    const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
    Object.assign(view, {x: clamp(x, 0, width), y: clamp(y, 0, height), scale});
    if (!drawPending) requestAnimationFrame(draw);
    drawPending = true;
  }
  const redraw = () => moveTo(view.x, view.y, view.scale);
  const pan = (right, down) => moveTo(view.x + right / view.scale, view.y + down / view.scale, view.scale);
  // Shows all of the tissue, which may be a small part of the slide.
  function fit() {
    const [[left, right], [top, bottom]] = [0, 1].map(axis => cells.reduce(
        ([low, high], at, i) => i % 2 === axis ? [Math.min(low, at), Math.max(high, at + cellSide)] : [low, high],
        [Infinity, -Infinity]));
    moveTo((left + right) / 2, (top + bottom) / 2, 0.9 * scaleFor(right - left, bottom - top));
  }
  // The place (x, y) stays where it is.
  function zoom(factor, [x, y] = [view.x, view.y]) {
    const scale = Math.max(Math.min(view.scale * factor, 2048 / tileSide), scaleFor(width, height) / 2);
    const kept = view.scale / scale;
    moveTo(x + (view.x - x) * kept, y + (view.y - y) * kept, scale);
  }

  function showLayer() {
    const shown = shownLayer(), opacity = shown ? $('#opacity').valueAsNumber : 0;
    for (const layer of layers) {
      layer.canvas.style.opacity = layer === shown ? opacity : 0;
      layer.legend.hidden = layer !== shown;
    }
  }

  function readOut([x, y]) {
    const within = (place, corner) => place >= corner && place < corner + cellSide;
    const {values, input} = shownLayer() ?? {};
    const cell = values?.findIndex((_, i) => within(x, cells[2 * i]) && within(y, cells[2 * i + 1])) ?? -1;
    let text = `x ${Math.floor(x)}, y ${Math.floor(y)}`;
    if (cell >= 0) text += ` · ${input.dataset.quantity} ${valueText(values[cell], input.dataset)}`;
    else if (values) text += ' · no tile';  // A quiet tile is as clear as tissue that was never scored.
    $('#readout').value = text;
  }

  stage.onpointerdown = event => event.target.closest('button') || stage.setPointerCapture(event.pointerId);
  stage.onpointermove = event => stage.hasPointerCapture(event.pointerId) ? pan(-event.movementX, -event.movementY)
                                                                          : readOut(pointedAt(event));
  stage.onpointerleave = () => $('#readout').value = '';
  stage.ondblclick = event => event.target.closest('button') || zoom(2, pointedAt(event));
  stage.onwheel = event => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), pointedAt(event));
  };
  const keys = {'ArrowLeft': () => pan(-80, 0), 'ArrowRight': () => pan(80, 0), 'ArrowUp': () => pan(0, -80),
                'ArrowDown': () => pan(0, 80), '+': () => zoom(2), '-': () => zoom(0.5), '0': fit};
  stage.onkeydown = event => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  [$('#closer').onclick, $('#further').onclick, $('#fit').onclick] = [keys['+'], keys['-'], fit];
  $('#viewer').oninput = event => {
    showLayer();
    if (event.target.type !== 'range') redraw();
  };
  for (const tile of all('.tile')) {
    tile.onclick = () => {
      chosenTile?.classList.remove('chosen');
      (chosenTile = tile).classList.add('chosen');
      moveTo(Number(tile.dataset.x) + tileSide / 2, Number(tile.dataset.y) + tileSide / 2,
             scaleFor(tileSide, tileSide) / 2.5);
      stage.scrollIntoView({block: 'nearest'});
    };
  }
  for (const {legend, palette} of layers) legend.querySelector('i').style.background = gradientOf(palette);
  new ResizeObserver(redraw).observe(stage);
  showLayer();
  fit();
}

addEventListener('load', () => $('#stage') && start($('#stage')));
