// The cache of server state. An entry exists only while a mounted component subscribes to it, and is reloaded after
// every mutation, when the tab becomes visible, and every POLL_INTERVAL_MS while someone is using the tab.

import { isNetworkError } from "./errors.js";
import { signal, useLayoutEffect, useMemo } from "./preact.js";

const POLL_INTERVAL_MS = 10_000;
/** After a costly load that took time t, the timer skips the entry for this many times t. */
const COSTLY_BACKOFF_FACTOR = 20;
const IDLE_TIMEOUT_MS = 10 * 60_000;

/**
 * @template Data
 * @typedef {{data?: Data, error?: unknown, reload: () => Promise<void>}} Query
 */

/**
 * @typedef {object} QueryOptions
 * @property {boolean} [isImmutable] Loads once per subscription: for audited reads and constant data.
 * @property {boolean} [isCostly] Is polled less often, the longer it takes to load.
 */

class CacheEntry {
  /** @type {Signal<{data?: any, error?: unknown}>} */
  state = signal({});
  subscriberCount = 0;
  nextPollTime = 0;
  #isDirty = false;
  /** @type {Promise<void> | null} */
  #pendingLoad = null;

  /** @param {(isSubscribed: () => boolean) => Promise<unknown>} load @param {QueryOptions} options */
  constructor(load, { isImmutable = false, isCostly = false }) {
    this.isCostly = isCostly;
    this.load = load;
    this.isImmutable = isImmutable;
  }

  /** Load the entry. A call during a load schedules one more, since the running request may predate a mutation. */
  reload = () => {
    this.#isDirty = true;
    return (this.#pendingLoad ??= this.#loadUntilClean().finally(() => (this.#pendingLoad = null)));
  };

  async #loadUntilClean() {
    while (this.#isDirty && this.subscriberCount) {
      this.#isDirty = false;
      const startTime = Date.now();
      try {
        this.state.value = { data: await this.load(() => this.subscriberCount > 0) };
      } catch (error) {
        // After a network error the previous data stays, beside the error. Any other error drops it.
        this.state.value = { error, data: isNetworkError(error) ? this.state.peek().data : undefined };
      }
      if (this.isCostly) this.nextPollTime = Date.now() + COSTLY_BACKOFF_FACTOR * (Date.now() - startTime);
    }
  }
}

/** @type {Map<string, CacheEntry>} */
const entries = new Map();
/** @type {Set<() => unknown>} */
const pollListeners = new Set();
let lastInputTime = Date.now();

/** Reload every mutable entry. */
export function invalidateCache() {
  for (const entry of entries.values()) if (!entry.isImmutable) entry.reload();
}

/** Drop every entry, so that the next page renders nothing that the previous page loaded. */
export const clearCache = () => entries.clear();

/**
 * Subscribe the component to the entry `key`, or to nothing if `key` is null.
 * @template Data
 * @param {string | null} key Identifies every input of `load`.
 * @param {(isSubscribed: () => boolean) => Promise<Data>} load
 * @param {QueryOptions} options
 * @returns {Query<Data>}
 */
export function useQuery(key, load, options = {}) {
  const entry = useMemo(() => {
    const selectedEntry = (key && entries.get(key)) || new CacheEntry(load, options);
    if (key) entries.set(key, selectedEntry);
    return selectedEntry;
  }, [key]);

  useLayoutEffect(() => {
    if (!key) return;
    entries.set(key, entry);
    if (++entry.subscriberCount === 1) entry.reload();
    return () => {
      if (--entry.subscriberCount === 0 && entries.get(key) === entry) entries.delete(key);
    };
  }, [entry]);
  return { ...entry.state.value, reload: entry.reload };
}

/** Call `listener` at each poll while the component is mounted. @param {() => unknown} listener */
export function usePolling(listener) {
  useLayoutEffect(() => {
    pollListeners.add(listener);
    return () => void pollListeners.delete(listener);
  }, [listener]);
}

/** Whether a request sent now comes from a timer: there has been no input for a poll interval. */
export const isInBackground = () => Date.now() - lastInputTime >= POLL_INTERVAL_MS;

/** @param {boolean} isForced Also reloads costly entries before their `nextPollTime`. */
function pollServer(isForced) {
  if (document.hidden || Date.now() - lastInputTime > IDLE_TIMEOUT_MS) return;
  for (const listener of pollListeners) listener();
  for (const entry of entries.values())
    if (!entry.isImmutable && (isForced || Date.now() >= entry.nextPollTime)) entry.reload();
}

function recordInput() {
  const wasIdle = Date.now() - lastInputTime > IDLE_TIMEOUT_MS;
  lastInputTime = Date.now();
  if (wasIdle) pollServer(true);
}

/** Poll while the calling component is mounted. */
export function usePollTimer() {
  useLayoutEffect(() => {
    const timer = setInterval(() => pollServer(false), POLL_INTERVAL_MS);
    return () => clearInterval(timer);
  }, []);
}

for (const type of ["keydown", "pointermove", "pointerdown"]) addEventListener(type, recordInput);
document.addEventListener("visibilitychange", () => {
  lastInputTime = Date.now();
  pollServer(true);
});
