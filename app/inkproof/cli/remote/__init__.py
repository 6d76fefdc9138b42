"""Commands that talk to a running service."""

import typer

from inkproof.cli.remote import accounts, batches, monitoring, outcomes, reviews, signatures, users

commands = typer.Typer()
for module in (signatures, users, batches, outcomes, monitoring):
    commands.add_typer(module.commands)
commands.add_typer(users.pending_commands, name="doubtful")
commands.add_typer(accounts.commands, name="accounts")
commands.add_typer(reviews.commands, name="reviews")
commands.add_typer(outcomes.case_commands, name="cases")
