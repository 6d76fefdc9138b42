"""The routes, by resource. A route function's name is its OpenAPI operation id."""

from inkproof.api.routes import (
    about,
    accounts,
    auth,
    documents,
    monitoring,
    outcomes,
    public,
    reviews,
    search,
    signatures,
    users,
)

ROUTERS = [
    module.router
    for module in (signatures, documents, search, accounts, users, reviews, outcomes, monitoring, auth, about, public)
]
