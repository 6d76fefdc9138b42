// The pages by route name.

import { AccountEditorPage } from "./pages/account-editor.js";
import { AccountPage, AccountsPage } from "./pages/accounts.js";
import { AuditPage } from "./pages/audit.js";
import { CasePage, CasesPage } from "./pages/cases.js";
import { EnrollPage } from "./pages/enroll.js";
import { ModelPage } from "./pages/model.js";
import { MonitoringPage } from "./pages/monitoring.js";
import { ReviewsPage } from "./pages/reviews.js";
import { SearchPage } from "./pages/search.js";
import { UserPage } from "./pages/user.js";
import { DuplicatesPage, UsersPage } from "./pages/users.js";
import { VerifyAccountPage } from "./pages/verify-account.js";
import { ComparePage, VerifyPage } from "./pages/verify.js";

/**
 * @typedef {object} Route
 * @property {string} title
 * @property {Right[]} rights
 * @property {() => Children} component
 * @property {string} [section] The navigation entry that it belongs to, if it has none of its own.
 */

/** @type {Record<string, Route>} */
export const ROUTES = {
  verify: { title: "Verify", rights: ["verify"], component: VerifyPage },
  "verify-account": {
    title: "Verify for an account",
    rights: ["verify"],
    component: VerifyAccountPage,
    section: "verify",
  },
  compare: { title: "Compare", rights: ["verify"], component: ComparePage },
  enroll: { title: "Enroll", rights: ["enroll"], component: EnrollPage },
  reviews: { title: "Reviews", rights: ["read"], component: ReviewsPage },
  cases: { title: "Cases", rights: ["read"], component: CasesPage },
  case: { title: "Case", rights: ["read"], component: CasePage, section: "cases" },
  search: { title: "Search", rights: ["read"], component: SearchPage },
  users: { title: "Users", rights: ["read"], component: UsersPage },
  user: { title: "User", rights: ["read"], component: UserPage, section: "users" },
  duplicates: { title: "Possible duplicates", rights: ["read"], component: DuplicatesPage, section: "users" },
  accounts: { title: "Accounts", rights: ["read"], component: AccountsPage },
  account: { title: "Account", rights: ["read"], component: AccountPage, section: "accounts" },
  "edit-account": { title: "Edit account", rights: ["admin"], component: AccountEditorPage, section: "accounts" },
  audit: { title: "Audit", rights: ["read"], component: AuditPage },
  monitoring: { title: "Monitoring", rights: ["read"], component: MonitoringPage },
  model: { title: "Model", rights: [], component: ModelPage },
};
