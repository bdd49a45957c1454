"""What the image commands have in common: a source, a target that is checked early, a demo."""

import click

from sepset.cli.targets import require_writable

demo_option = click.option(
    "--demo", is_flag=True, help="Work on a generated picture, and write before and after."
)


def require_files(
    image_path: str | None, target: str | None, *inputs: str | None
) -> tuple[str, str]:
    """IMAGE and TARGET, which only a demo may leave out. TARGET must not replace an input."""
    if image_path is None or target is None:
        raise click.UsageError("Name an IMAGE to read and a TARGET to write, or try --demo.")
    require_writable(target, image_path, *inputs)
    return image_path, target


def demo_targets(names: tuple[str, ...], given_file: str | None) -> list[str]:
    """The files for a demo to write, in the working directory."""
    if given_file is not None:
        raise click.UsageError("--demo makes its own picture, and takes no files.")
    return [f"demo-{name}.png" for name in names]
