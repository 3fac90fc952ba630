// A WebSocket to the viewer's server, which answers each request once and in order.

const decoder = new TextDecoder();

// The layout is that of tools/viewer/reply.h.
function decode(buffer) {
  const end = buffer.byteLength - 4;
  const length = new DataView(buffer).getUint32(end, true);
  const reply = JSON.parse(decoder.decode(new Uint8Array(buffer, end - length, length)));
  for (const [name, [first, count]] of Object.entries(reply.arrays ?? {}))
    reply[name] = new Float32Array(buffer, 4 * first, count);
  return reply;
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
export const nowS = () => performance.now() / 1000;

export class Link {
  #opened = null;
  #waiting = [];

  #open() {
    const address = new URL("socket", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = new WebSocket(address);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#waiting.shift()(decode(data));
    return new Promise((resolve) => {
      socket.onopen = () => resolve(socket);
      socket.onclose = () => {
        this.#opened = null;
        resolve(null);
        for (const answer of this.#waiting.splice(0)) answer(null);
      };
    });
  }

  // The reply, or null if the server is away. The next request tries again.
  async ask(request) {
    const socket = await (this.#opened ??= this.#open());
    if (socket?.readyState !== WebSocket.OPEN) return null;
    socket.send(JSON.stringify(request));
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  // The server then lets go of the frames that it kept for us.
  async close() {
    (await this.#opened)?.close();
  }
}
