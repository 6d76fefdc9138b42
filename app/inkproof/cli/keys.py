"""`inkproof keys`."""

from datetime import timedelta
from typing import Annotated

import typer

from inkproof.cli.local import open_local_storage

commands = typer.Typer(help="Create, list and revoke API keys, and end sessions.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Who or what holds the key. The audit trail shows it.")]


@commands.command("create")
def create_key(
    name: Name,
    rights: Annotated[list[str], typer.Option(help="Any of enroll,verify,read,admin. admin includes the others.")],
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Days until it expires. [default: never]")] = None,
) -> None:
    """Create a key and print it. It cannot be shown again."""
    from inkproof.services import api_keys

    with open_local_storage() as storage:
        lifetime = timedelta(days=days) if days else None
        typer.echo(api_keys.create_key(storage, name, " ".join(rights).replace(",", " ").split(), lifetime))


@commands.command("list")
def list_keys() -> None:
    """List the named keys."""
    from inkproof.services import api_keys

    with open_local_storage() as storage:
        for key in api_keys.list_keys(storage):
            if key.revoked_at:
                state = f"revoked {key.revoked_at:%Y-%m-%d}"
            elif key.expires_at:
                state = f"{'expired' if key.is_expired else 'valid until'} {key.expires_at:%Y-%m-%d}"
            else:
                state = "valid"
            typer.echo(f"{key.name:24} {','.join(key.rights):25} made {key.created_at:%Y-%m-%d}  {state}")


@commands.command("revoke")
def revoke_key(name: Name) -> None:
    """Revoke a key, at once and on every replica."""
    from inkproof.services import api_keys

    with open_local_storage() as storage:
        api_keys.revoke_key(storage, name)
    typer.echo(f"Revoked {name}.")


@commands.command("sign-out")
def sign_out(name: Annotated[str, typer.Argument(help="The person, as the audit trail names them.")]) -> None:
    """End a person's console sessions, at once and on every replica."""
    from inkproof.services.sessions import end_person_sessions

    with open_local_storage() as storage:
        end_person_sessions(storage, name)
    typer.echo(f"Signed out {name}.")


@commands.command("show")
def show_main_key() -> None:
    """Print the main key, which has every right."""
    from inkproof.services.errors import SetupError

    with open_local_storage() as storage:
        key = storage.settings.read_api_key()
        if key is None:
            raise SetupError(f"INKPROOF_API_KEY is not set here, and there is no {storage.settings.api_key_file}.")
    typer.echo(key)
