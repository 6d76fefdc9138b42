// The signed-in principal and its credentials. They are an API key, stored for the lifetime of the tab, or an
// OpenID Connect session cookie with its CSRF token.

import { signal } from "./preact.js";

const API_KEY_STORAGE_NAME = "inkproof-key";

/** @type {Signal<{principal: Api.Key, model: Api.Model} | null>} */
export const session = signal(null);
/** Non-null in a cookie session. @type {Signal<string | null>} */
export const csrfToken = signal(null);
/** Why the last session ended or did not start. @type {Signal<unknown>} */
export const signInError = signal(null);

export const getApiKey = () => sessionStorage.getItem(API_KEY_STORAGE_NAME);
export const getPrincipalName = () => session.value?.principal.name ?? "";
export const getModel = () => /** @type {Api.Model} */ (session.value?.model);
/** @param {Right[]} rights */
export const hasRights = (...rights) => rights.every((right) => session.value?.principal.rights.includes(right));

/** @param {string} apiKey */
export function storeApiKey(apiKey) {
  endSession();
  sessionStorage.setItem(API_KEY_STORAGE_NAME, apiKey);
}

/** @param {unknown} error */
export function endSession(error = null) {
  sessionStorage.removeItem(API_KEY_STORAGE_NAME);
  csrfToken.value = null;
  signInError.value = error;
  session.value = null;
}
