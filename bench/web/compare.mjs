// Prints the size and speed of Graft's WebAssembly build on one thread, under Node.js.
//
//   node compare.mjs BUILD [--ort FOLDER] CASE...
//
// BUILD is the build folder of the CMakeLists.txt beside this file. FOLDER is the npm package
// onnxruntime-web, to be measured too. A CASE is a folder from compare.py whose model has one f32
// input and one output: model.onnx, in.NAME.npy, and out.NAME.npy.
import { readdirSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";

const SECONDS = 2;
const LEAST_RUNS = 5;
const MOST_ERROR = 1e-4; // docs/accuracy.md's bound for a whole model

const importFile = (path) => import(pathToFileURL(resolve(path)));

function readArray(folder, pattern) {
  const names = readdirSync(folder).filter((name) => pattern.test(name));
  if (names.length !== 1) throw new Error(`${folder} needs one file like ${pattern}`);
  const file = readFileSync(join(folder, names[0]));
  const start = 10 + file.readUInt16LE(8);
  const header = /'<f([48])', 'fortran_order': False, 'shape': \((.*)\)/.exec(file.toString("latin1", 10, start));
  if (!header) throw new Error(`${names[0]} is not an array of floats in C's order`);
  const values = new (header[1] === "4" ? Float32Array : Float64Array)(new Uint8Array(file.subarray(start)).buffer);
  return { shape: (header[2].match(/\d+/g) ?? []).map(Number), values: Float32Array.from(values) };
}

// A runtime has its `files`, and `load`, which gives a function that runs the model.
function graftIn(build) {
  const files = ["driver.wasm", "driver.mjs"].map((name) => join(build, name));
  async function load(model, input, count) {
    const graft = await (await importFile(files[1])).default();
    const check = (result) => {
      if (!result) throw new Error(graft.UTF8ToString(graft._failure()));
    };
    const copy = ({ buffer, byteOffset, byteLength }) => {
      const address = graft._malloc(byteLength);
      graft.HEAPU8.set(new Uint8Array(buffer, byteOffset, byteLength), address);
      return address;
    };
    check(graft._load(copy(model), model.length, input.shape.length, copy(Int32Array.from(input.shape))));
    const [from, to] = [copy(input.values), graft._malloc(4 * count)];
    // onnxruntime-web copies its input and output in each run, so this does too.
    return () => {
      new Float32Array(graft.HEAPU8.buffer, from).set(input.values);
      check(graft._run(from, input.values.byteLength, to, 4 * count));
      return new Float32Array(graft.HEAPU8.buffer, to, count).slice();
    };
  }
  return { name: "Graft", files, load };
}

function onnxRuntimeIn(folder) {
  const names = ["ort-wasm-simd-threaded.wasm", "ort-wasm-simd-threaded.mjs", "ort.wasm.min.mjs"];
  async function load(model, input) {
    const ort = await importFile(join(folder, "dist", "ort.node.min.mjs"));
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(model, { executionProviders: ["wasm"] });
    const feeds = { [session.inputNames[0]]: new ort.Tensor("float32", input.values, input.shape) };
    return async () => (await session.run(feeds))[session.outputNames[0]].data;
  }
  return { name: "onnxruntime-web", files: names.map((name) => join(folder, "dist", name)), load };
}

function relativeError(result, expected) {
  let [error, norm] = [0, 0];
  expected.forEach((wanted, i) => {
    error += (result[i] - wanted) ** 2;
    norm += wanted ** 2;
  });
  return Math.sqrt(error / norm);
}

async function measure(runtime, folder) {
  const input = readArray(folder, /^in\..*\.npy$/);
  const expected = readArray(folder, /^out\..*\.npy$/).values;
  const run = await runtime.load(readFileSync(join(folder, "model.onnx")), input, expected.length);
  const error = relativeError(await run(), expected);
  if (!(error <= MOST_ERROR)) throw new Error(`${runtime.name} is off by ${error} on ${folder}`);
  const times = [];
  for (const end = performance.now() + 1000 * SECONDS; times.length < LEAST_RUNS || performance.now() < end; ) {
    const start = performance.now();
    await run();
    times.push(performance.now() - start);
  }
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  return `${median.toPrecision(4)} ms (error ${error.toExponential(0)})`;
}

function size({ files }) {
  const kilobytes = (pack) =>
    Math.round(files.reduce((sum, file) => sum + pack(readFileSync(file)).length, 0) / 1000);
  return `${kilobytes((bytes) => bytes)} KB (gzipped ${kilobytes(gzipSync)})`;
}

const { values, positionals } = parseArgs({ options: { ort: { type: "string" } }, allowPositionals: true });
const [build, ...cases] = positionals;
if (!build) throw new Error("usage: node compare.mjs BUILD [--ort FOLDER] CASE...");
const runtimes = [graftIn(build), ...(values.ort ? [onnxRuntimeIn(values.ort)] : [])];
const printRow = (first, cells) => console.log(`| ${[first, ...cells].join(" | ")} |`);

printRow("", runtimes.map(({ name }) => name));
printRow("---", runtimes.map(() => "---"));
printRow("Size", runtimes.map(size));
for (const folder of cases) {
  const cells = [];
  for (const runtime of runtimes) cells.push(await measure(runtime, folder));
  printRow(basename(folder), cells);
}
