"""Importing what an extra installs."""

from importlib import import_module
from typing import Any

from pipeline.errors import SettingError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SettingError(
            f'{purpose} needs the {extra} extra. In the checkout, run: pip install ".[{extra}]"'
        ) from error
