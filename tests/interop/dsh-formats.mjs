// Runs DSH's own format packages on the newest journal in each of some session folders.
//
//   node dsh-formats.mjs INSTALL check FOLDER…     validates it, and prints its version
//   node dsh-formats.mjs INSTALL VERSION FOLDER…   converts it, and writes that version beside it
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire, registerHooks } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { constants, zstdCompressSync, zstdDecompressSync } from "node:zlib";

const [install, action, ...folders] = process.argv.slice(2);

// The converter to version 2 gathers loose chunks with a class of a `dsh-llm` that the registry
// lacks. This one packs none of them, which the format allows. No validator uses it.
const GATHERER = `export class AssistantStreamAccumulator {
  records = [];
  push({ time, chunk }) { this.records.push({ type: "chunk", time, chunk }); }
  snapshot() { return this.records; }
}`;
registerHooks({
  resolve: (name, context, next) =>
    name === "@deepseek-ai/dsh-llm"
      ? { url: `data:text/javascript,${encodeURIComponent(GATHERER)}`, shortCircuit: true }
      : next(name, context),
});

const locate = createRequire(join(resolve(install), "package.json")).resolve;
const load = (name) => import(pathToFileURL(locate(`@deepseek-ai/dsh-session-format${name}`)));
const format = await load("");
const v1 = await load("-v0-to-v1");
const v2 = await load("-v1-to-v2");
const v3 = await load("-v2-to-v3");

const CODECS = [
  v1.releasedV0SessionFormatCodec,
  v1.releasedV1SessionFormatCodec,
  v2.releasedV2SessionFormatCodec,
  v3.releasedV3SessionFormatCodec,
];
const CONVERTERS = [v1.sessionFormatV0ToV1, v2.sessionFormatV1ToV2, v3.sessionFormatV2ToV3];

function readNewest(folder) {
  const versionOf = (name) => format.parseSessionFormatLogFilename(name.replace(/\.zstd$/, ""));
  const version = Math.max(...readdirSync(folder).map((name) => versionOf(name) ?? -1));
  let [bytes, text] = [readFileSync(pathOf(folder, version)), ""];
  while (bytes.length > 0) {
    const { buffer, engine } = zstdDecompressSync(bytes, { info: true });
    text += buffer;
    bytes = bytes.subarray(engine.bytesWritten);
  }
  const [header, ...rows] = text.split("\n").slice(0, -1).map((line) => JSON.parse(line));
  const decoder = CODECS[version].createDecoder(header, "strict");
  const items = [];
  const sink = { emitEvent: (event) => items.push({ event }), emitRun: (run) => items.push({ run }) };
  for (const row of rows) decoder.decodeRow(row, sink);
  const inheritedEventCount = decoder.finish(sink);
  return { header: decoder.header, inheritedEventCount, items };
}

function pathOf(folder, version) {
  return join(folder, `${format.sessionFormatLogFilename(version)}.zstd`);
}

function eventsOf(items) {
  return items.flatMap(({ event, run }) => (run ? [...run.expand()] : [event]));
}

function check({ header, inheritedEventCount, items }) {
  const artifact = { header, inheritedEventCount, events: eventsOf(items) };
  if (header.version === 3) {
    v3.restoreReleasedV3Artifact(artifact, new Set(["system/message"]));
  } else if (header.version === 2) {
    v2.restoreReleasedV2Artifact(artifact, new Set());
  } else {
    v1.restoreReleasedV1Artifact(artifact, new Set(v1.RELEASED_V0_EVENT_TYPES));
    v1.assertReleasedArtifactRelationships(artifact);
  }
  // Restoring leaves the data of most events unchecked. DSH's converters would not.
  for (const event of artifact.events) {
    const isKnown = event.type in v1.RELEASED_V0_EVENT_DISPOSITIONS;
    if (isKnown && event.type !== "subagent/descriptor") {
      v1.assertReleasedPayloadSemantics(event, header.version);
    }
  }
}

function convertOnce({ header, inheritedEventCount, items }) {
  const converter = CONVERTERS[header.version];
  const targetHeader = converter.migrateHeader(header);
  const stage = converter.createStage({
    sourceHeader: header,
    targetHeader,
    sourceInheritedEventCount: inheritedEventCount,
    sourceKind: "decoded",
  });
  const made = [];
  const sink = { emitEvent: (event) => made.push({ event }), emitRun: (run) => made.push({ run }) };
  for (const { event, run } of items) {
    if (run) stage.transformRun(run, sink);
    else stage.transformEvent(event, sink);
  }
  return { header: targetHeader, inheritedEventCount: stage.finish(sink), items: made };
}

function write(folder, { header, inheritedEventCount, items }) {
  const codec = CODECS[header.version];
  // Version 1 has no encoder, as no release wrote it. Its lines are those of version 0.
  const { isSeeded, ...rest } = header;
  const first = codec.encodeHeader?.(header, inheritedEventCount) ?? {
    type: "session",
    ...rest,
    seedLength: isSeeded ? inheritedEventCount : undefined,
  };
  const rows = eventsOf(items).map((event) => codec.encodeEvent?.(event) ?? event);
  const params = { [constants.ZSTD_c_checksumFlag]: 1 };
  const frame = (all) => zstdCompressSync(all.map((it) => `${JSON.stringify(it)}\n`).join(""), { params });
  writeFileSync(pathOf(folder, header.version), Buffer.concat([frame([first]), frame(rows)]));
}

for (const folder of folders) {
  try {
    let session = readNewest(folder);
    if (action === "check") {
      check(session);
    } else {
      while (session.header.version < Number(action)) session = convertOnce(session);
      write(folder, session);
    }
    console.log(session.header.version);
  } catch (error) {
    console.error(`${folder}: ${error.message}`);
    process.exitCode = 1;
  }
}
