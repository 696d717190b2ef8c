// The slide's viewer. Places are in level-0 pixels, and `view` turns them into CSS pixels.
const $ = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const bytes = base64 => Uint8Array.from(atob(base64), character => character.charCodeAt(0));

function start(stage) {
  const [width, height, cellSide, tileSide, mpp] = ['width', 'height', 'cell', 'tile', 'mpp'].map(
      name => Number(stage.dataset[name]));
  const cells = Float64Array.from(new BigInt64Array(bytes(stage.dataset.cells).buffer), Number);  // x, y, x, y...
  const overview = $('#overview');
  const outlines = all('data').map(node => ({cutOut: node.className === 'cut-out',
                                             vertices: new Float64Array(bytes(node.value).buffer)}));
  // Each layer has a canvas of its own, so that CSS can fade one into the next.
  const layers = all('[data-shades]').map(input => ({
    input,
    shades: bytes(input.dataset.shades),
    palette: bytes(input.dataset.palette),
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
  function paintCells(canvas, colourOf) {
    const context = begin(canvas), {a: scale, e: dx, f: dy} = context.getTransform();
    const image = context.createImageData(canvas.width, canvas.height), pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < cells.length / 2; ++i) {
      const x = cells[2 * i] * scale + dx, y = cells[2 * i + 1] * scale + dy, side = Math.max(cellSide * scale, 1);
      const overlap = Number.isInteger(cellSide) ? 0 : Math.min(scale, 0.5);  // The next corner may be rounded up.
      const left = Math.max(Math.round(x), 0), right = Math.min(Math.round(x + side + overlap), image.width);
      const bottom = Math.min(Math.round(y + side + overlap), image.height), colour = colourOf(i);
      for (let row = Math.max(Math.round(y), 0); row < bottom && left < right; ++row)
        pixels.fill(colour, row * image.width + left, row * image.width + right);
    }
    context.putImageData(image, 0, 0);
  }

  // Dark on white, so that it shows on every colour.
  function strokeBoldly(context, path, colour, dashed) {
    context.lineJoin = 'round';
    for (const [style, thickness] of [['#fff', 4], [colour, 2]]) {
      context.setLineDash(dashed && style === colour ? [6 / view.scale, 4 / view.scale] : []);
      Object.assign(context, {strokeStyle: style, lineWidth: thickness / view.scale}).stroke(path);
    }
  }

  function drawMarks() {
    const context = begin($('#marks'));
    if (chosenTile) {
      const square = [Number(chosenTile.dataset.x), Number(chosenTile.dataset.y), tileSide, tileSide];
      const picture = chosenTile.querySelector('img'), frame = new Path2D();
      if (picture) context.drawImage(picture, ...square);
      frame.rect(...square);
      strokeBoldly(context, frame, '#0b5d96', false);
    }
    for (const {vertices, cutOut} of $('#outlined').checked ? outlines : []) {
      const path = new Path2D();
      for (let i = 0; i < vertices.length; i += 2) path.lineTo(vertices[i], vertices[i + 1]);
      path.closePath();
      strokeBoldly(context, path, '#111', cutOut);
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
      paintCells($('#tissue'), () => 0xffc8c8c8);
    }
    const {canvas, shades, palette} = shownLayer() ?? {};
    const colourAt = at => 0xff000000 | palette[at + 2] << 16 | palette[at + 1] << 8 | palette[at];
    if (canvas) paintCells(canvas, i => colourAt(3 * shades[i]));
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
    for (const layer of layers) layer.canvas.style.opacity = layer === shown ? opacity : 0;
    $('#tissue').style.filter = `grayscale(${Math.min(2 * opacity, 1)})`;  // The stain would shift the legend's colours.
    $('#legend').style.visibility = shown ? '' : 'hidden';
    if (!shown) return;
    const stops = Array.from({length: shown.palette.length / 3}, (_, i) => `rgb(${shown.palette.slice(3 * i, 3 * i + 3)})`);
    $('#legend i').style.background = `linear-gradient(to right, ${stops})`;
    shown.input.dataset.labels.split('|').forEach((label, i) => all('#legend small')[i].textContent = label);
    $('#legend p').textContent = shown.input.dataset.meaning;
  }

  function readOut([x, y]) {
    const within = (place, corner) => place >= corner && place < corner + cellSide;
    const {shades, palette, input} = shownLayer() ?? {};
    const cell = shades?.findIndex((_, i) => within(x, cells[2 * i]) && within(y, cells[2 * i + 1])) ?? -1;
    let text = `x ${Math.floor(x)}, y ${Math.floor(y)}`;
    if (cell >= 0) {
      const low = Number(input.dataset.low), high = Number(input.dataset.high);
      const share = shades[cell] / (palette.length / 3 - 1), clipped = low < 0 && share % 1 === 0;
      const value = (low + share * (high - low)).toFixed(2 - Math.log10(high));
      text += ` · ${input.dataset.unit} ${clipped ? (share ? '≥ ' : '≤ ') : ''}${value}`;
    }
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
  $('.controls').oninput = event => {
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
  new ResizeObserver(redraw).observe(stage);
  showLayer();
  fit();
}

addEventListener('load', () => $('#stage') && start($('#stage')));
