// Live captions: the microphone goes to /v1/realtime, and each turn that comes back is a paragraph.

import { apiKey, byId, call, element, language, showProblem } from "./shared.js";

const TEXT_EVENT = "conversation.item.input_audio_transcription.";
const UNFILTERED = { noiseSuppression: false, echoCancellation: false }; // Filters made for calls remove speech too.
const LEVEL_BARS = 120;
const [button, captions, levels] = ["listen", "captions", "levels"].map(byId);

class Listener {
  context = new AudioContext();
  speaking = false;
  turn = null;
  certain = "";

  async start() {
    if (!navigator.mediaDevices) throw new Error("Browsers lend the microphone only to localhost and HTTPS pages.");
    await call("v1/models"); // Browsers do not tell why a WebSocket was refused, so the key is tried here.
    this.microphone = await navigator.mediaDevices.getUserMedia({ audio: UNFILTERED });
    await this.context.audioWorklet.addModule("page/pcm.js");
    this.socket = openSocket();
    this.socket.onopen = () => this.beginSending();
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data));
    this.socket.onclose = () => this.end("The server is busy or has gone away.");
  }

  beginSending() {
    const input = {
      format: { type: "audio/pcm", rate: this.context.sampleRate },
      turn_detection: { type: "server_vad", silence_duration_ms: 800 },
    };
    this.update({ include: ["item.input_audio_transcription.partial"], audio: { input } });
    this.setLanguage();
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    const pcm = new AudioWorkletNode(this.context, "pcm", { numberOfOutputs: 0, ...mono });
    pcm.port.onmessage = ({ data }) => this.sendAudio(data);
    this.context.createMediaStreamSource(this.microphone).connect(pcm);
    showState("Listening");
  }

  setLanguage() {
    this.update({ audio: { input: { transcription: { language: language() } } } });
  }

  sendAudio(samples) {
    const audio = btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
    this.send({ type: "input_audio_buffer.append", audio });
    showLevel(Math.max(...samples) / 32768, this.speaking);
  }

  receive(event) {
    switch (event.type.replace(TEXT_EVENT, "")) {
      case "input_audio_buffer.speech_started":
        this.speaking = true;
        break;
      case "delta":
        this.certain += event.delta;
        break;
      case "partial":
        this.show(this.certain + event.text);
        break;
      case "completed":
        this.endTurn(event.transcript);
        break;
      case "failed":
        this.endTurn(this.certain);
        showProblem(event.error.message);
        break;
      case "input_audio_buffer.cleared":
        this.end("");
        break;
      case "error":
        if (event.error.code !== "input_audio_buffer_commit_empty") this.end(event.error.message);
    }
  }

  show(text) {
    const following = captions.scrollHeight - captions.scrollTop - captions.clientHeight < 60;
    this.turn ??= captions.appendChild(element("p", { className: "open", dir: "auto" }));
    this.turn.textContent = text;
    if (following) captions.scrollTop = captions.scrollHeight;
    byId("copy").hidden = false;
  }

  endTurn(text) {
    if (text) this.show(text);
    else this.turn?.remove();
    this.turn?.classList.remove("open");
    Object.assign(this, { turn: null, certain: "", speaking: false });
  }

  // The server answers in order, so the reply to `clear` says that the last words have come.
  finish() {
    this.releaseMicrophone();
    this.send({ type: "input_audio_buffer.commit" });
    this.send({ type: "input_audio_buffer.clear" });
    showState("Finishing");
  }

  end(problem) {
    this.releaseMicrophone();
    this.turn?.classList.remove("open");
    if (this.socket) {
      this.socket.onclose = this.socket.onmessage = null;
      this.socket.close();
    }
    listener = null;
    showState("Off");
    if (problem) showProblem(problem);
  }

  releaseMicrophone() {
    this.microphone?.getTracks().forEach((track) => track.stop());
    if (this.context.state !== "closed") this.context.close();
  }

  update(session) {
    this.send({ type: "session.update", session: { type: "transcription", ...session } });
  }

  send(event) {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(event));
  }
}

// The key travels as a subprotocol, in which few characters are allowed.
function openSocket() {
  const key = encodeURIComponent(apiKey()).replaceAll("(", "%28").replaceAll(")", "%29");
  const address = new URL("v1/realtime", location.href).href.replace("http", "ws");
  return new WebSocket(address, key ? ["realtime", `openai-insecure-api-key.${key}`] : []);
}

function showState(state) {
  byId("state").textContent = state;
  button.ariaPressed = state === "Listening";
  button.disabled = state === "Starting" || state === "Finishing";
}

function showLevel(peak, speaking) {
  const bar = levels.appendChild(element("i", { className: speaking ? "speech" : "" }));
  bar.style.height = `${Math.round(100 * Math.sqrt(Math.max(peak, 0)))}%`;
  if (levels.childElementCount > LEVEL_BARS) levels.firstChild.remove();
}

let listener = null;

button.onclick = () => {
  if (listener) return listener.finish();
  showProblem("");
  showState("Starting");
  listener = new Listener();
  listener.start().catch((error) => listener.end(error.message));
};
byId("language").onchange = () => listener?.setLanguage();
byId("copy").onclick = () => navigator.clipboard.writeText([...captions.children].map((p) => p.textContent).join("\n"));
for (let bar = 0; bar < LEVEL_BARS; bar++) showLevel(0, false);
