from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options


def download(
    name: Annotated[str | None, Argument(help="The corpus. Without it, the corpora are listed.")] = None,
    output: options.Output = Path("data"),
    mirror: Annotated[str | None, Option(help="The address of a folder that holds the archives.")] = None,
) -> None:
    """Fetch a public corpus."""
    from pipeline.cli.terminal import shown
    from pipeline.datasets.download import CORPORA, download

    if name is None:
        for known, corpus in CORPORA.items():
            print(f"{known:<30}{corpus.description} ({corpus.licence})")
        return
    with shown() as progress:
        folder = download(name, output, mirror=mirror, progress=progress)
    print(f"{folder}: {CORPORA[name].description} ({CORPORA[name].licence})")
