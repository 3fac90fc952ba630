// The frames of one edge. The next is asked for only as the last is drawn, so nothing queues up,
// and a hidden tab asks for none.

import { Link, nowS, sleep } from "./link.js";

const RETRY_S = 0.5;

export class Stream {
  edge = null; // null watches nothing
  frame = null;
  madeS = null; // when the newest frame reached the server
  periodS = 0; // between the last two
  nShown = 0;

  #link = new Link();
  #held = null; // while frozen: {back} or {near}
  #isDirty = false;
  #wake = () => {};

  // `viewer` has choice(), show(frame), fail(text) and restS(frame), the pause after a new frame.
  constructor(viewer) {
    this.viewer = viewer;
    this.#run();
  }

  watch(edge) {
    if (edge === this.edge) return;
    Object.assign(this, { edge, frame: null, madeS: null, periodS: 0 });
    if (edge === null) this.#link.close();
    this.refresh();
  }

  hold(which) {
    this.#held = which;
    this.refresh();
  }

  // Asks for the frame again, since another part of it is wanted.
  refresh() {
    this.#isDirty = true;
    this.#wake();
  }

  #rest(seconds) {
    return new Promise((resolve) => {
      this.#wake = resolve;
      if (this.#isDirty) resolve();
      else if (seconds < Infinity) sleep(seconds).then(resolve);
    });
  }

  #show(frame) {
    if (frame.is_new) {
      const madeS = nowS() - frame.age_s;
      this.periodS = madeS - (this.madeS ?? madeS);
      this.madeS = madeS;
      this.nShown++;
    }
    this.frame = frame;
    this.viewer.show(frame);
  }

  async #fetch() {
    const { edge } = this;
    const again = this.#isDirty;
    this.#isDirty = false;
    const which = this.#held ?? { next: true };
    const reply = await this.#link.ask({ look: { edge, again, ...which, ...this.viewer.choice() } });
    if (reply?.format) await new Promise(requestAnimationFrame);
    // A frame that was on its way at the moment of freezing is in the server's history, so it counts.
    return edge === this.edge ? reply : { ok: true };
  }

  async #run() {
    for (let fetching = null; ; ) {
      const isIdle = () => this.edge === null || (this.#held && this.frame && !this.#isDirty);
      while (!fetching && isIdle()) {
        this.#isDirty = false;
        await this.#rest(Infinity);
      }
      const reply = await (fetching ?? this.#fetch());
      fetching = null;
      if (!reply?.ok) {
        if (reply) this.viewer.fail(reply.error);
        await sleep(RETRY_S);
      } else if (reply.format) {
        const restS = reply.is_new ? this.viewer.restS(reply) : 0;
        if (!restS && !this.#held) fetching = this.#fetch(); // while this one is drawn
        try {
          this.#show(reply);
        } catch (error) {
          reportError(error);
          this.viewer.fail(`This frame cannot be drawn: ${error.message}`);
        }
        if (restS) await this.#rest(restS);
      }
    }
  }
}
