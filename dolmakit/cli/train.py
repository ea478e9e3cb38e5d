"""Train a classifier."""

import json
from typing import Any

import click

from dolmakit.cli.common import short
from dolmakit.errors import RecipeError


@click.command()
@click.argument("examples", nargs=-1, required=True, metavar="LABEL=DOCUMENTS...")
@click.option("--output", "-o", required=True, metavar="FILE", help="The model to write.")
@click.option("--text-field", metavar="FIELD", help="Where records keep their text.  [default: text]")
@click.option("--max-examples", metavar="N", help="Sample at most so many for each label.  [default: 1M]")
@click.option("--holdout", type=float, help="The share to test on, not to train on.  [default: 0.1]")
@click.option("--seed", type=int, help="For the sample, the split and the training.  [default: 0]")
@click.option("--loss", type=click.Choice(["softmax", "hs", "ova", "ns"]), help="[default: softmax]")
@click.option("--dim", type=int, help="The size of word vectors.  [default: 32]")
@click.option("--epochs", type=int, help="[default: 10]")
@click.option("--learning-rate", type=float, help="[default: 0.5]")
@click.option("--word-ngrams", type=int, help="The longest run of words that is a feature.  [default: 2]")
@click.option("--char-ngrams", type=int, nargs=2, metavar="MIN MAX", help="Use pieces of words too.")
@click.option("--min-count", type=int, help="Rarer words get no vector of their own.  [default: 2]")
@click.option("--buckets", metavar="N", help="Vectors that all n-grams share.  [default: 1M]")
@click.option("--quantize", is_flag=True, help="Shrink the model. An output named .ftz implies it.")
@click.option("--threads", type=int, help="More are faster, but the model then varies.  [default: 1]")
@click.option("--on-error", type=click.Choice(["stop", "skip"]), help="At an unreadable line.  [default: stop]")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def train(examples: tuple[str, ...], output: str, as_json: bool, **options: Any) -> None:
    """Train a classifier for the `fasttext` tagger from example documents.

    DOCUMENTS is a file, folder or glob. Repeat a label to give it more.

    \b
    Example:
      dolmakit train hq=data/wiki lq=data/web --output quality.bin
    """
    from dolmakit.recipe.result import table
    from dolmakit.train import train_classifier

    by_label: dict[str, list[str]] = {}
    for example in examples:
        label, equals, location = example.partition("=")
        if not equals:
            raise RecipeError(f"give examples as LABEL=DOCUMENTS, not {example!r}")
        by_label.setdefault(label, []).append(location)
    try:
        results = train_classifier(
            by_label, output, **{key: value for key, value in options.items() if value is not None}
        )
    except RecipeError as error:
        if error.place and error.place[0] in options:
            raise RecipeError(f"--{str(error.place[0]).replace('_', '-')}: {error}") from error
        raise
    if as_json:
        click.echo(json.dumps({label: result._asdict() for label, result in results.items()}))
        return
    rows = [
        [label, *result[:3], *("-" if share is None else f"{share:.3f}" for share in result[3:])]
        for label, result in results.items()
    ]
    click.echo(table(["label", "read", "trained on", "held out", "precision", "recall"], rows))
    click.echo(f"\nWrote {short(output)}")
