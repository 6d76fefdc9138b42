// The sign-in page: an API key, or OpenID Connect if the service offers it.

import { bindSignal, Field, Form } from "../components/forms.js";
import { ErrorNotice } from "../components/layout.js";
import { useResource } from "../lib/api.js";
import { html, useSignal } from "../lib/preact.js";
import { signInError, storeApiKey } from "../lib/session.js";

const RETURN_ROUTE_STORAGE_NAME = "inkproof-return-route";

/** Return to the route that was open before the redirect to the identity provider. */
export function restoreRouteAfterSignIn() {
  const fragment = sessionStorage.getItem(RETURN_ROUTE_STORAGE_NAME);
  sessionStorage.removeItem(RETURN_ROUTE_STORAGE_NAME);
  if (fragment?.startsWith("#/")) history.replaceState(null, "", fragment);
}

/** @param {{onSignIn: () => Promise<void>}} props */
export function SignInPage({ onSignIn }) {
  const apiKey = useSignal("");
  const hasOidc = useResource("auth/session").data?.oidc;
  const storeReturnRoute = () => sessionStorage.setItem(RETURN_ROUTE_STORAGE_NAME, location.hash);
  function handleSubmit() {
    storeApiKey(apiKey.value.trim());
    return onSignIn();
  }
  return html`
    <section class="card sign-in">
      <h1>Sign in</h1>
      <${ErrorNotice} error=${signInError.value} />
      ${
        hasOidc &&
        html`<a class="button primary" href="auth/login" onClick=${storeReturnRoute}>Sign in with your organisation</a>`
      }
      <p class="muted">
        ${hasOidc ? "Or use an API key." : "Ask your operator for a key."} On the server, <code>inkproof keys
        show</code> prints the first one.
      </p>
      <${Form} onSubmit=${handleSubmit} footer=${html`<button class=${hasOidc ? "" : "primary"}>Sign in</button>`}>
        <${Field} label="API key" name="key" type="password" autocomplete="current-password" maxlength=${null} required
          autofocus ...${bindSignal(apiKey)} />
      <//>
    </section>`;
}
