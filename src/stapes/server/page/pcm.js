// Runs on the audio thread, and hands over the microphone's sound as 16-bit PCM.

const CHUNK_SECONDS = 0.04;

class Pcm extends AudioWorkletProcessor {
  chunk = new Int16Array(Math.round(CHUNK_SECONDS * sampleRate));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.filled++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.filled === this.chunk.length) {
        this.port.postMessage(this.chunk);
        this.filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("pcm", Pcm);
