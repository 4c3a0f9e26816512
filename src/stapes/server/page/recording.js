// A dropped file: its text shows as it is decoded, and then becomes cues that can be played and saved.

import { byId, call, element, language, showProblem } from "./shared.js";

const [transcript, downloads, state] = ["transcript", "downloads", "file-state"].map(byId);
let upload = new AbortController();
const objectUrls = [];

async function transcribe(file) {
  clear();
  byId("file-name").textContent = file.name;
  state.textContent = "Transcribing…";
  const body = new FormData();
  const fields = { file, language: language(), stream: true, "include[]": "subtitles" };
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const started = performance.now();
  const response = await call("v1/audio/transcriptions", { method: "POST", body, signal: upload.signal });
  for await (const event of serverSentEvents(response)) {
    if (event.error) throw new Error(event.error.message);
    if (event.delta) transcript.append(event.delta);
    if (event.type === "transcript.text.done") return showResult(file, event, (performance.now() - started) / 1000);
  }
  throw new Error("The server has gone away.");
}

async function* serverSentEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop();
    yield* events.filter((event) => event.startsWith("data: {")).map((event) => JSON.parse(event.slice(6)));
  }
}

function showResult(file, { text, srt, vtt, damage }, seconds) {
  state.textContent = text ? `Transcribed in ${seconds.toFixed(1)} s` : "No speech was found.";
  if (damage) showProblem(`Only part of the file could be read: ${damage}.`);
  const contents = { txt: `${text}\n`, srt, vtt };
  for (const link of downloads.children) {
    link.href = urlOf(new Blob([contents[link.dataset.format]], { type: "text/plain;charset=utf-8" }));
    link.download = `${file.name.replace(/\.[^.]*$/, "")}.${link.dataset.format}`;
  }
  downloads.hidden = !text;

  const player = element(file.type.startsWith("video") ? "video" : "audio", { controls: true, src: urlOf(file) });
  const subtitles = player.appendChild(element("track", { src: urlOf(new Blob([vtt], { type: "text/vtt" })) }));
  subtitles.onload = () => transcript.replaceChildren(...[...subtitles.track.cues].map((cue) => rowOf(cue, player)));
  subtitles.track.mode = "showing";
  player.onerror = () => (player.hidden = true); // The server reads more formats than a browser plays.
  byId("player").append(player);
}

function rowOf(cue, player) {
  const row = element("button");
  const time = new Date(1000 * cue.startTime).toISOString().slice(cue.startTime < 3600 ? 14 : 11, 19);
  row.append(element("time", { textContent: time }), cue.getCueAsHTML().textContent);
  row.onclick = () => {
    player.currentTime = cue.startTime;
    if (!player.hidden) player.play();
  };
  cue.onenter = () => row.classList.add("playing");
  cue.onexit = () => row.classList.remove("playing");
  return row;
}

function urlOf(blob) {
  objectUrls.push(URL.createObjectURL(blob));
  return objectUrls.at(-1);
}

function clear() {
  upload.abort();
  upload = new AbortController();
  objectUrls.splice(0).forEach(URL.revokeObjectURL);
  transcript.replaceChildren();
  byId("player").replaceChildren();
  downloads.hidden = true;
  showProblem("");
}

function take([file]) {
  if (!file) return;
  transcribe(file).catch((error) => {
    if (error.name === "AbortError") return;
    state.textContent = "Drop or choose another file.";
    showProblem(error.message);
  });
}

byId("file").onchange = ({ target }) => {
  take(target.files);
  target.value = ""; // So that the same file can be chosen again.
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}
