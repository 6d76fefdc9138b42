// Client of the public HTTP API. Paths are relative, so the console also works under a proxy's prefix.

import { invalidateCache, isInBackground, useQuery } from "./cache.js";
import { hasErrorCode, ProblemError } from "./errors.js";
import { csrfToken, endSession, getApiKey } from "./session.js";

/** @typedef {{body?: string | FormData, headers?: Record<string, string>, keepalive?: boolean}} RequestOptions */
/** @typedef {{image?: Upload, images?: Upload[], references?: Upload[]}} Uploads */

/**
 * Send a request without invalidating the cache.
 * @param {string} method
 * @param {string} path
 * @param {RequestOptions} options
 * @returns {Promise<{body: any, headers: Headers}>} `body` is parsed JSON, a Blob, or null.
 */
export async function sendRequest(method, path, options = {}) {
  const apiKey = getApiKey();
  try {
    return await fetchResponse(path, { ...options, method, headers: buildHeaders(apiKey, options) });
  } catch (error) {
    const isUnauthorized = error instanceof ProblemError && error.status === 401;
    // A CSRF failure means that another tab has started a new cookie session.
    if (apiKey === getApiKey() && (isUnauthorized || hasErrorCode(error, "csrf_failed")))
      endSession(apiKey ? error : new ProblemError({ code: "session_expired" }));
    throw error;
  }
}

/** @param {string | null} apiKey @param {RequestOptions} options */
function buildHeaders(apiKey, options) {
  if (/[^ -~]/.test(apiKey ?? "")) throw new ProblemError({ status: 401, detail: "That is not an API key." });
  const headers = new Headers(options.headers);
  if (apiKey) headers.set("Authorization", `Bearer ${apiKey}`);
  else if (csrfToken.value) headers.set("X-CSRF-Token", csrfToken.value);
  // Polling must not reset the idle timeout of a cookie session.
  if (isInBackground()) headers.set("X-Background", "true");
  if (typeof options.body === "string") headers.set("Content-Type", "application/json");
  return headers;
}

/** @param {string} path @param {RequestInit} request */
async function fetchResponse(path, request) {
  let response, body;
  try {
    response = await fetch(path, request);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    body = response.status === 204 ? null : await (isJson ? response.json() : response.blob());
  } catch {
    throw new ProblemError({ code: "network_error", detail: "The service did not answer." });
  }
  if (response.ok) return { body, headers: response.headers };
  if (body?.code) throw new ProblemError(body);
  const { status } = response; // A response without problem details comes from a proxy.
  if (status === 413)
    throw new ProblemError({ status, detail: "The upload is too large. Scan at a lower resolution." });
  throw new ProblemError({ status, code: "network_error", detail: `The service did not answer (error ${status}).` });
}

/**
 * Send a request that changes server state. A failure invalidates the cache too: the change may have been committed.
 * @param {Parameters<typeof sendRequest>} request
 */
async function sendMutation(...request) {
  try {
    return (await sendRequest(...request)).body;
  } finally {
    invalidateCache();
  }
}

/** Return `params` as [name, text] pairs, without empty values. @param {Params} params */
const serializeParams = (params) =>
  Object.entries(params).flatMap(([name, values]) =>
    [values ?? ""].flat().flatMap((value) => (value === "" ? [] : [[name, String(value)]])),
  );

/** @param {string} path @param {Params} params */
export function buildUrl(path, params) {
  const query = String(new URLSearchParams(serializeParams(params)));
  return query ? `${path}?${query}` : path;
}

/** @param {string} userId */
export const getUserPath = (userId) => `users/${encodeURIComponent(userId)}`;
/** @param {string} accountId */
export const getAccountPath = (accountId) => `accounts/${encodeURIComponent(accountId)}`;
/** @param {string} userId @param {string} sampleId */
export const getSamplePath = (userId, sampleId) => `${getUserPath(userId)}/samples/${sampleId}`;

/** @param {string} path @param {Params} params */
export const getResource = async (path, params = {}) => (await sendRequest("GET", buildUrl(path, params))).body;

/**
 * Subscribe the component to a GET resource, or to nothing if `path` is null.
 * @param {string | null} path
 * @param {Params} params
 * @param {{isImmutable?: boolean}} [options]
 * @returns {import("./cache.js").Query<any>}
 */
export const useResource = (path, params = {}, options) =>
  useQuery(path && buildUrl(path, params), () => getResource(path ?? "", params), options);

/**
 * @param {"POST" | "PUT" | "PATCH"} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 */
export const sendJson = (method, path, body, headers) =>
  sendMutation(method, path, { body: JSON.stringify(body), headers });

/**
 * Send a DELETE that completes even if the tab closes.
 * @param {string} path
 * @param {Params} params
 * @param {Record<string, string>} [headers]
 */
export const deleteResource = (path, params = {}, headers) =>
  sendMutation("DELETE", buildUrl(path, params), { keepalive: true, headers });

/** @param {Uploads} uploadsByField @param {Params} params */
export function buildFormData(uploadsByField, params = {}) {
  const formData = new FormData();
  for (const [name, value] of serializeParams(params)) formData.append(name, value);
  for (const [name, uploads] of Object.entries(uploadsByField)) {
    const prefix = name === "references" ? "reference_" : "";
    for (const { file, region, page } of [uploads].flat()) {
      formData.append(name, file);
      formData.append(`${prefix}region`, region?.join(",") ?? "");
      formData.append(`${prefix}page`, String(page ?? ""));
    }
  }
  return formData;
}

/** @param {string} path @param {Uploads} uploads @param {Params} params @param {string} [idempotencyKey] */
export const uploadFiles = (path, uploads, params, idempotencyKey) =>
  sendMutation("POST", path, {
    body: buildFormData(uploads, params),
    headers: idempotencyKey ? { "Idempotency-Key": idempotencyKey } : {},
  });

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/** @param {string} path @param {Params} params @param {string} fileName */
export async function downloadResource(path, params, fileName) {
  const href = URL.createObjectURL(await getResource(path, params));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}
