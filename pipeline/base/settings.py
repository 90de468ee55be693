"""Settings from TOML files and the command line, with errors that name the setting."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.base.errors import SettingError
from pipeline.base.text_files import read_text

_LISTS = ("hidden", "bottlenecks", "stack")
_OPTIONS = {
    "prepare and run": (
        "sample_rate bands low_hz high_hz labels lexicon phones symbol_map phone_tier speakers channel transcripts "
        "tiers ignore_times language strict"
    ),
    "train and run": "dev from recipe device output overwrite",
    "run and score": "protocol json",
    "run": "test",
}


def shipped_in(folder: Path) -> dict[str, Path]:
    """List a folder's TOML files by name."""
    return {path.stem: path for path in sorted(folder.glob("*.toml"), key=lambda p: (p.name[0], len(p.name), p.name))}


def read_toml(name_or_file: str | Path, shipped: Mapping[str, Path], kind: str) -> dict[str, Any]:
    """Read one of the `shipped` files by its name, or any file by its path."""
    path = shipped.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        check_names([str(name_or_file)], shipped, f"{kind} or {kind} file")
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"The {kind} {path} is not valid TOML: {error}.") from None


def check_names(names: Iterable[str], known: Iterable[str], kind: str) -> None:
    """Refuse a name that is not `known`, and suggest the nearest."""
    known = list(known)
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"There are: {', '.join(known) or 'none'}."
            raise SettingError(f"There is no {kind} {name!r}. {advice}")


def refuse_options(names: Iterable[str]) -> None:
    """Point to the command's option, for a name that was mistaken for a setting."""
    for name in names:
        for commands, options in _OPTIONS.items():
            if name in options.split():
                raise SettingError(
                    f"There is no setting {name!r}. Use the option --{name.replace('_', '-')} of {commands}."
                )


@contextmanager
def naming_bad_values() -> Iterator[None]:
    """Turn a failed validation into an error that names the setting and its value."""
    try:
        yield
    except ValidationError as error:
        faults = error.errors()
        name = faults[0]["loc"][0]
        causes = dict.fromkeys(fault["msg"].lower() for fault in faults if fault["loc"][0] == name)
        raise SettingError(f"The setting {name} cannot be {faults[0]['input']!r}: {', or '.join(causes)}.") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` as typed on a command line: text needs no quotes, and a list no brackets."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, text = split_assignment(assignment, "--set takes KEY=VALUE, such as dropout=0.1")
        overrides[key] = parse_value(key, text)
    return with_rule_nested(overrides)


def split_assignment(assignment: str, usage: str) -> tuple[str, str]:
    """Split `KEY=VALUE`, or refuse it with the sentence `usage`."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise SettingError(f"{usage}, not {assignment!r}.")
    return key.replace("-", "_"), text


def parse_value(key: str, text: str) -> Any:
    """Parse a value as TOML, or take it as text."""
    if key in _LISTS:
        text = f"[{text.strip('[]')}]"
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def with_rule_nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Move keys such as `rule.beta1` into the table `rule`."""
    nested = {key: value for key, value in settings.items() if not key.startswith("rule.")}
    if of_rule := {key.removeprefix("rule."): value for key, value in settings.items() if key not in nested}:
        nested["rule"] = nested["rule"] | of_rule if isinstance(nested.get("rule"), dict) else of_rule
    return nested


def with_rule_dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `with_rule_nested`, so that a union of dictionaries merges the rule's settings too."""
    if not isinstance(rule := settings.get("rule"), dict):
        return dict(settings)
    return {key: value for key, value in settings.items() if key != "rule"} | {f"rule.{k}": v for k, v in rule.items()}


def parse_variations(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """Parse `KEY=VALUE,VALUE`. A list setting's values are in brackets, or are single numbers."""
    variations = {}
    for assignment in assignments:
        key, text = split_assignment(assignment, "--vary takes KEY=VALUE,VALUE, such as dropout=0,0.1")
        variations[key] = [parse_value(key, each.strip()) for each in re.findall(r"\s*\[[^\]]*\]|[^,]+", text)]
    return variations
