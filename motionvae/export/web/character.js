// The exported step. It does not depend on three.js, so it can be copied into any page.
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1; // more would need special headers from the host, and gain nothing

function createRowTensor(values) {
  return new ort.Tensor("float32", values, [1, values.length]);
}

export class Character {
  // Load the export that is in `name`.onnx and `name`.json.
  static async load(name) {
    const response = await fetch(`${name}.json`);
    const metadata = await response.json();
    return new Character(metadata, await ort.InferenceSession.create(`${name}.onnx`));
  }

  constructor(metadata, session) {
    this.metadata = metadata;
    this.session = session;
    this.state = Float32Array.from(metadata.start_state);
    this.root = new Float32Array(3); // x, z and heading; overwrite it after a collision
  }

  // The height of the ground under the character, in metres.
  get floor() { return this.state[this.metadata.floor_index]; }
  set floor(height) { this.state[this.metadata.floor_index] = height; }

  // The half-life of command smoothing, in seconds.
  get halfLife() { return this.state[this.metadata.half_life_index]; }
  set halfLife(seconds) { this.state[this.metadata.half_life_index] = seconds; }

  // Styles are numbered from 1, and 0 is the plain style.
  get style() {
    const { styles, style_index } = this.metadata;
    return 1 + styles.findIndex((_, i) => this.state[style_index + i] > 0);
  }

  set style(number) {
    const { styles, style_index } = this.metadata;
    for (let i = 0; i < styles.length; i++) this.state[style_index + i] = i + 1 == number ? 1 : 0;
  }

  // The action that is running, or else the next in the queue. They count from 1, and 0 is none.
  get action() {
    return this.state[this.metadata.running_index] || this.state[this.metadata.action_index];
  }

  // Append a request to the queue of actions. Return false if the queue is full.
  act(number) {
    const { action_index, queue_length } = this.metadata;
    const queue = this.state.subarray(action_index, action_index + queue_length);
    const freeIndex = queue.indexOf(0);
    if (freeIndex < 0) return false;
    queue[freeIndex] = number;
    return true;
  }

  // Answer the ground probes. `getHeightBelow(x, y, z)` returns the height of the first surface
  // under that point.
  sense(getHeightBelow) {
    const { metadata, state, root } = this;
    const y = this.floor + metadata.probe_above;
    for (let i = 0; i < metadata.probes; i++) {
      const x = root[0] + state[metadata.probe_index + 2 * i];
      const z = root[1] + state[metadata.probe_index + 2 * i + 1];
      state[metadata.height_index + i] = getHeightBelow(x, y, z);
    }
  }

  // Advance one frame, and return its `position`, `rotations`, `contacts` and any `translations`.
  async step(heading, speed, facing) {
    const outputs = await this.session.run({
      state: createRowTensor(this.state),
      root: createRowTensor(this.root),
      command: createRowTensor(Float32Array.of(heading, speed, facing)),
    });
    this.state = outputs.next_state.data;
    this.root = outputs.next_root.data;
    return outputs;
  }
}
