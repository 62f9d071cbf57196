// Hands dropped files to upscaler.c, and shows what comes back.
"use strict";

const GRAFT_PENDING = 1;
// An output pixel of upscale.json depends on no input further away than `margin`.
const BUNDLED = { scale: 2, tile: 256, margin: 8 };
const element = (id) => document.getElementById(id);
let graft, picture;
let isBundled = true;

function say(text, state) {
  element("status").textContent = text;
  element("status").className = state;
}

function checked(result) {
  if (!result) throw new Error(graft.UTF8ToString(graft._failure()));
  return result;
}

function handOver(bytes) {
  const address = checked(graft._reserve(bytes.length)); // first, since it may replace HEAPU8
  graft.HEAPU8.set(bytes, address);
}

function contextOf(canvas, width, height) {
  return Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true });
}

// Lets the browser draw. A timer would be slowed to once a second in a hidden tab.
function breathe() {
  return new Promise((resume) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resume;
    channel.port2.postMessage(null);
  });
}

// Runs the model on an ImageData. The result lies in Graft's memory, until the next run.
async function run({ data, width, height }) {
  handOver(data);
  const result = checked(graft._submit(width, height));
  let status = GRAFT_PENDING;
  while (status === GRAFT_PENDING) {
    await breathe();
    status = graft._work();
  }
  checked(status === 0);
  const [rows, columns] = [graft._result_size(0), graft._result_size(1)];
  return new ImageData(new Uint8ClampedArray(graft.HEAPU8.buffer, result, rows * columns * 4), columns);
}

async function runWhole(source) {
  const result = await run(source.getImageData(0, 0, picture.width, picture.height));
  contextOf(element("after"), result.width, result.height).putImageData(result, 0, 0);
}

// A photo of any size then takes little memory, and the margins make the result the same.
async function runInTiles(source) {
  const { scale, tile, margin } = BUNDLED;
  const after = contextOf(element("after"), scale * picture.width, scale * picture.height);
  for (let y = 0; y < picture.height; y += tile)
    for (let x = 0; x < picture.width; x += tile) {
      const [left, top] = [Math.max(x - margin, 0), Math.max(y - margin, 0)];
      const right = Math.min(x + tile + margin, picture.width);
      const bottom = Math.min(y + tile + margin, picture.height);
      const result = await run(source.getImageData(left, top, right - left, bottom - top));
      after.putImageData(result, ...[left, top, x - left, y - top, tile, tile].map((n) => scale * n));
    }
}

async function show() {
  const { width, height } = element("after");
  contextOf(element("before"), width, height).drawImage(picture, 0, 0, width, height);
  const after = element("after").getContext("2d");
  after.globalCompositeOperation = "destination-in"; // the model knows nothing of transparency
  after.drawImage(picture, 0, 0, width, height);
  const png = await new Promise((done) => element("after").toBlob(done));
  if (!png) throw new Error(`this browser cannot show ${width}×${height} pixels`);
  URL.revokeObjectURL(element("save").href);
  element("save").href = URL.createObjectURL(png);
  element("pictures").hidden = false;
  return `${width}×${height}`;
}

async function upscale() {
  const source = contextOf(document.createElement("canvas"), picture.width, picture.height);
  source.drawImage(picture, 0, 0);
  const start = performance.now();
  await (isBundled ? runInTiles : runWhole)(source);
  const milliseconds = Math.round(performance.now() - start);
  return `${picture.width}×${picture.height} became ${await show()} in ${milliseconds} ms.`;
}

async function open(file) {
  if (/\.onnx$/i.test(file.name)) {
    handOver(new Uint8Array(await file.arrayBuffer()));
    checked(graft._use_model());
    isBundled = false;
  } else {
    picture = await createImageBitmap(file).catch(() => {
      throw new Error("this browser cannot read it as a picture");
    });
  }
  return picture ? upscale() : "Now drop a picture.";
}

async function begin() {
  graft = await loadUpscaler();
  checked(graft._start());
  say("Ready.", "done");
}

// Files take turns, since there is one executor.
let turn = begin().catch((error) => {
  graft = null;
  say(`Graft could not start: ${error.message}`, "failed");
});

function take(files) {
  for (const file of files)
    turn = turn.then(async () => {
      if (!graft) return;
      say(`Working on ${file.name}…`, "busy");
      element("pictures").hidden = true;
      try {
        say(await open(file), "done");
      } catch (error) {
        say(`${file.name}: ${error.message}`, "failed");
      }
    });
}

element("file").onchange = (event) => take(event.target.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
