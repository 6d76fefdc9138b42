// The application shell: starts the session, resolves the route and renders its page.

import { closeAllDialogs, confirmDiscard, DialogStack } from "./components/dialogs.js";
import { Button } from "./components/forms.js";
import { ErrorNotice, Heading, MissingRights } from "./components/layout.js";
import { getResource, sendRequest } from "./lib/api.js";
import { clearCache, usePollTimer } from "./lib/cache.js";
import { ProblemError } from "./lib/errors.js";
import { formatActor } from "./lib/format.js";
import { html, render, signal, useErrorBoundary, useLayoutEffect, useRef } from "./lib/preact.js";
import { buildHref, drafts, hasUnsavedDrafts, pruneDrafts, route } from "./lib/router.js";
import { csrfToken, endSession, getApiKey, getPrincipalName, hasRights, session, storeApiKey } from "./lib/session.js";
import { restoreRouteAfterSignIn, SignInPage } from "./pages/sign-in.js";
import { ROUTES } from "./routes.js";

const isNavigating = signal(true);
/** @type {Signal<unknown>} */
const startupError = signal(null);
let navigationCount = 0;
let draftOwner = "";

const getSectionNames = () =>
  Object.keys(ROUTES).filter((name) => !ROUTES[name].section && hasRights(...ROUTES[name].rights));

async function handleNavigation() {
  const visitId = ++navigationCount;
  consumeSignInFragment();
  closeAllDialogs();
  isNavigating.value = true;
  startupError.value = null;
  if (!session.value) await startSession();
  const [, requestedName = "", query = ""] = location.hash.match(/^#\/([\w-]+)\??(.*)/) ?? [];
  const name = Object.hasOwn(ROUTES, requestedName) ? requestedName : getSectionNames()[0];
  const params = new URLSearchParams(await resolveDraft(name, String(new URLSearchParams(query))));
  if (visitId !== navigationCount) return;
  // `wasVisited` distinguishes Back from following a link.
  const href = session.value ? buildHref(name, Object.fromEntries(params)) : null;
  history.replaceState({ wasVisited: true }, "", href);
  clearCache();
  route.value = { name, params, visitId };
  isNavigating.value = false;
}

/** Handle and remove a `#key=` or `#sign-in-error=` fragment. */
function consumeSignInFragment() {
  // A "+" in a key is a literal plus, not an encoded space.
  const params = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const [name, value] = [...params][0] ?? [];
  if (name === "key") storeApiKey(value);
  else if (name === "sign-in-error")
    endSession(new ProblemError({ code: value, detail: "The sign-in could not be completed. Try again." }));
  else return;
  history.replaceState(null, "", "#/");
}

async function startSession() {
  try {
    if (!getApiKey()) {
      // Without OpenID Connect support, or on any failure, the sign-in page offers API keys.
      csrfToken.value = (await getResource("auth/session").catch(() => null))?.csrf_token ?? null;
      if (!csrfToken.value) return;
      restoreRouteAfterSignIn();
    }
    const [principal, model] = await Promise.all([getResource("key"), getResource("model")]);
    if (principal.name !== draftOwner) drafts.clear();
    draftOwner = principal.name;
    session.value = { principal, model };
  } catch (error) {
    // A 401 has removed the credentials and set `signInError`.
    if (getApiKey() || csrfToken.value) startupError.value = error;
  }
}

/**
 * Keep or discard the draft of the route `name`. Return the query to show.
 * @param {string} name
 * @param {string} query
 */
async function resolveDraft(name, query) {
  pruneDrafts();
  const stored = drafts.get(name);
  if (!stored || !session.value) return query;
  const isNewRequest = query && (query !== stored.query || !history.state?.wasVisited);
  const warning = `“${ROUTES[name].title}” holds work that is not finished. Cancel to go back to it.`;
  if (!isNewRequest || (stored.draft.isUnsaved() && !(await confirmDiscard(warning)))) return stored.query;
  drafts.delete(name);
  return query;
}

async function signOut() {
  const warning = "Signing out drops the pictures and notes that are not saved.";
  if (hasUnsavedDrafts() && !(await confirmDiscard(warning))) return;
  // Unmount the page while the credentials are valid, so that it can release its claim.
  route.value = { ...route.value, name: "" };
  await new Promise((resolve) => setTimeout(resolve));
  drafts.clear();
  try {
    if (csrfToken.value) await sendRequest("POST", "auth/logout");
    endSession();
  } catch {
    const detail = "You are still signed in: the service did not answer. Try again, then sign out.";
    if (session.value) startupError.value = new ProblemError({ detail });
  }
}

function AppBar() {
  const { name } = route.value;
  const currentSection = ROUTES[name]?.section ?? name;
  const links = getSectionNames().map(
    (section) => html`
      <a href=${buildHref(section)} aria-current=${section === currentSection ? "page" : null}>
        ${ROUTES[section].title}
      </a>`,
  );
  return html`
    <header class="app-bar">
      <${Button} variant="skip-link" onClick=${() => document.querySelector("main")?.focus()}>Skip to the page<//>
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" width="28" height="28" />Inkproof</a>
      ${
        session.value &&
        html`
          <nav aria-label="Sections">${links}</nav>
          <div class="principal">
            <span class="muted">${formatActor(getPrincipalName())}</span>
            <${Button} variant="link" onClick=${signOut}>Sign out<//>
          </div>`
      }
    </header>`;
}

/** @param {{error: unknown}} props */
const ErrorPage = ({ error }) => html`
  <${Heading} title="This page cannot be shown" />
  <${ErrorNotice} error=${error} onRetry=${handleNavigation} />`;

/** @param {{name: string}} props */
function RoutePage({ name }) {
  const [renderError] = useErrorBoundary((error) => reportError(error));
  usePollTimer();
  const { title, rights, component } = ROUTES[name];
  if (renderError) return html`<${ErrorPage} error=${renderError} />`;
  if (hasRights(...rights)) return html`<${component} />`;
  return html`<${Heading} title=${title} /><${MissingRights} action="open this page" rights=${rights} />`;
}

function App() {
  const { name, visitId } = route.value;
  const isSignedIn = Boolean(session.value);
  const mainRef = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    document.title = `${isSignedIn ? (ROUTES[name]?.title ?? "") : "Sign in"} · Inkproof`;
    if (!isSignedIn) closeAllDialogs();
    scrollTo(0, 0);
    const main = mainRef.current;
    if (main && !main.contains(document.activeElement)) main.focus({ preventScroll: true });
  }, [visitId, isSignedIn]);

  let page = null;
  if (startupError.value) page = html`<${ErrorPage} error=${startupError.value} />`;
  else if (isSignedIn) page = name && html`<${RoutePage} key=${visitId} name=${name} />`;
  else if (!isNavigating.value) page = html`<${SignInPage} onSignIn=${handleNavigation} />`;
  return html`
    <${AppBar} />
    <main tabindex="-1" ref=${mainRef} inert=${isNavigating.value}>${page}</main>
    <${DialogStack} />`;
}

addEventListener("hashchange", handleNavigation);
addEventListener("beforeunload", (event) => hasUnsavedDrafts() && event.preventDefault());
render(html`<${App} />`, /** @type {HTMLElement} */ (document.getElementById("app")));
handleNavigation();
