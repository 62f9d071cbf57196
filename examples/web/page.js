// Hands dropped files to upscaler.c, and shows what comes back.
"use strict";

const GRAFT_PENDING = 1;
const element = (id) => document.getElementById(id);
let graft, picture;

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
  return Object.assign(canvas, { width, height }).getContext("2d");
}

// Lets the browser draw. A timer would be slowed to once a second in a hidden tab.
function breathe() {
  return new Promise((resume) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resume;
    channel.port2.postMessage(null);
  });
}

async function show(width, height, pixels) {
  contextOf(element("before"), width, height).drawImage(picture, 0, 0, width, height);
  const after = contextOf(element("after"), width, height);
  after.putImageData(new ImageData(pixels, width), 0, 0);
  after.globalCompositeOperation = "destination-in"; // the model knows nothing of transparency
  after.drawImage(picture, 0, 0, width, height);
  const png = await new Promise((done) => element("after").toBlob(done));
  if (!png) throw new Error(`this browser cannot show ${width}×${height} pixels`);
  URL.revokeObjectURL(element("save").href);
  element("save").href = URL.createObjectURL(png);
  element("pictures").hidden = false;
}

async function upscale() {
  const source = contextOf(document.createElement("canvas"), picture.width, picture.height);
  source.drawImage(picture, 0, 0);
  handOver(source.getImageData(0, 0, picture.width, picture.height).data);
  const start = performance.now();
  const result = checked(graft._submit(picture.width, picture.height));
  let status;
  while ((status = graft._work()) === GRAFT_PENDING) await breathe();
  checked(status === 0);
  const milliseconds = Math.round(performance.now() - start);
  const [height, width] = [graft._result_size(0), graft._result_size(1)];
  await show(width, height, new Uint8ClampedArray(graft.HEAPU8.buffer, result, width * height * 4));
  return `${picture.width}×${picture.height} became ${width}×${height} in ${milliseconds} ms.`;
}

async function open(file) {
  if (/\.onnx$/i.test(file.name)) {
    handOver(new Uint8Array(await file.arrayBuffer()));
    checked(graft._use_model());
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
