// The audit log, with filters that are stored in the URL.

import { Button, Choice, Field, Form, TaskButton } from "../components/forms.js";
import { Card, Heading, Notice } from "../components/layout.js";
import { downloadResource } from "../lib/api.js";
import { getDateRange } from "../lib/format.js";
import { html, useSignal } from "../lib/preact.js";
import { route, updateRouteParams } from "../lib/router.js";
import { ACTION_LABELS, ACTIONS_WITHOUT_VIEWS, EventTable } from "../reports/events.js";

const EVENT_LABELS = { "": "All but pictures viewed", all: "All", ...ACTION_LABELS };
const DECISION_LABELS = { "": "Any", accept: "Accepted", reject: "Rejected" };
const FILTER_NAMES = ["user_id", "reference", "actor", "verification", "event", "decision", "from", "to", "any_holder"];

/** @param {URLSearchParams} params @returns {Record<string, string>} */
const readFilters = (params) => Object.fromEntries(FILTER_NAMES.map((name) => [name, params.get(name) ?? ""]));

/** @param {Record<string, string>} filters @returns {Params} */
function toApiFilters({ event, from, to, reference, actor, ...filters }) {
  const action = event === "all" ? null : event || ACTIONS_WITHOUT_VIEWS;
  return { ...filters, reference: reference.trim(), actor: actor.trim(), action, ...getDateRange(from, to) };
}

export function AuditPage() {
  const appliedFilters = readFilters(route.value.params);
  const filters = useSignal(appliedFilters);
  const applyFilters = () => updateRouteParams(filters.value);
  /** @param {string} name */
  const bindFilter = (name) => ({
    name,
    value: filters.value[name],
    onChange: (/** @type {string | boolean} */ value) =>
      (filters.value = { ...filters.value, [name]: String(value || "") }),
  });
  function clearFilters() {
    filters.value = readFilters(new URLSearchParams());
    applyFilters();
  }
  function exportCsv() {
    applyFilters(); // The file then holds the displayed events.
    return downloadResource("audit/export", toApiFilters(filters.value), "audit.csv");
  }

  const footer = html`
    <div class="toolbar">
      <${Choice} ...${bindFilter("any_holder")}>Include erased users who had this ID<//>
      <div class="actions"><${Button} onClick=${clearFilters}>Clear<//><button class="primary">Search</button></div>
    </div>`;
  return html`
    <${Heading} title="Audit trail" subtitle="Newest first. Times are in your time zone.">
      <${TaskButton} onClick=${exportCsv}>Export as CSV<//>
    <//>
    <${Card}>
      <${Form} onSubmit=${applyFilters} footer=${footer}>
        <div class="fields quarters">
          <${Field} label="User ID" class="id" ...${bindFilter("user_id")} />
          <${Field} label="Reference" ...${bindFilter("reference")} />
          <${Field} label="Done by" ...${bindFilter("actor")} />
          <${Field} label="Event" options=${EVENT_LABELS} ...${bindFilter("event")} />
          <${Field} label="The model's decision" options=${DECISION_LABELS} ...${bindFilter("decision")} />
          <${Field} label="From" type="date" ...${bindFilter("from")} />
          <${Field} label="To" type="date" ...${bindFilter("to")} />
        </div>
      <//>
    <//>
    ${
      appliedFilters.verification &&
      html`<${Notice} tone="info">Only the events of one check are shown. “Clear” shows all.<//>`
    }
    <${Card}><${EventTable} filters=${toApiFilters(appliedFilters)} showUser emptyText="No event matches." /><//>`;
}
