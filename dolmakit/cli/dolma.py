"""Dolma's command line."""

import click


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def dolma(arguments: tuple[str, ...]) -> None:
    """Run a Dolma command, with Dolma's flags and config files."""
    from dolmakit.dolma.command_line import main

    main(arguments)
