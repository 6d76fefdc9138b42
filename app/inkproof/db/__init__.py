"""The schema, the queries and the encryption at rest."""
