// The vendored libraries under one import, and the `html` template tag. Interpolated text is never parsed as markup.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export { createContext, render } from "../vendor/preact.js";
export { useContext, useErrorBoundary, useId, useLayoutEffect, useMemo, useRef } from "../vendor/preact-hooks.js";
export { batch, computed, signal, useSignal } from "../vendor/signals.js";

export const html = htm.bind(h);

/** Return a random identifier. `crypto.randomUUID` is unavailable without HTTPS. */
export const createRandomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
