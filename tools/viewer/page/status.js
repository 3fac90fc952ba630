// The header's word on the stream: waiting, live, paused, frozen or stopped.

import { $, setText } from "./dom.js";
import { nowS } from "./link.js";
import { fixed } from "./numbers.js";

const LEAST_SILENCE_S = 2; // before a stream counts as stopped; a slow one gets longer
const MOST_SILENCE_S = 10;
const RATE_SPAN_S = 2;

export class Status {
  #counts = [];
  #source = { nFrames: null, movedS: -Infinity };

  // A long ensemble keeps its edge silent while the source still sends.
  noteReport({ stages: [{ frames_out: nFrames }] }) {
    const hasMoved = this.#source.nFrames !== null && nFrames !== this.#source.nFrames;
    this.#source = { nFrames, movedS: hasMoved ? nowS() : this.#source.movedS };
  }

  #rateHz(stream) {
    const now = { atS: nowS(), n: stream.nShown };
    this.#counts = [...this.#counts.filter(({ atS }) => atS > now.atS - RATE_SPAN_S), now];
    return (now.n - this.#counts[0].n) / (now.atS - this.#counts[0].atS) || 0;
  }

  #judge({ stream, offer, isFrozen, isPaused }) {
    const rateHz = this.#rateHz(stream);
    if (offer === undefined) return ["Waiting", ""];
    if (!offer?.ok)
      return ["Stopped", "The pipeline is not running. A new run prints a new address, unless it keeps the token."];
    if (stream.madeS === null) return ["Waiting", "No frame has come yet"];
    const { back, n_kept: nKept } = stream.frame;
    if (isFrozen) return ["Frozen", `${nKept - back} of the last ${nKept} frames shown`];
    if (isPaused) return ["Paused", "Each change images this frame again"];
    const silentS = nowS() - stream.madeS;
    if (silentS > Math.max(LEAST_SILENCE_S, Math.min(3 * stream.periodS, MOST_SILENCE_S)))
      return [nowS() - this.#source.movedS < LEAST_SILENCE_S ? "Waiting" : "Stopped", `No frame for ${fixed(silentS, 0)} s`];
    return ["Live", `${fixed(rateHz, rateHz < 10 ? 1 : 0)} frames/s shown`];
  }

  show(facts) {
    const [state, detail] = this.#judge(facts);
    const { tap, n_skipped: nSkipped } = facts.offer ?? {};
    const skipped = nSkipped && `${nSkipped} malformed ${nSkipped > 1 ? "messages" : "message"} skipped`;
    $("#state").dataset.state = state;
    $("#state").dataset.nShown = facts.stream.nShown;
    setText($("#state"), state);
    setText($("#detail"), [detail, tap, skipped].filter(Boolean).join("  ·  "));
  }
}
