"""Cutting a transcript into the user's words."""

import re
import unicodedata

from pipeline.corpus.symbols import is_pause

# A bracketed remark such as `[door slams]` is one token; a dash between two words ends the first.
_TOKEN = re.compile(r"\[[^\[\]]{1,80}\]|<[^<>]{1,80}>|\{[^{}]{1,80}\}|(?:(?!--)[^\s—–\[<{])+|\S")
_SPOKEN_PUNCTUATION = "%&"


def split_words(text: str) -> list[str]:
    """Words as they are written, with their punctuation; pause marks and bare punctuation are not words."""
    return [token for token in _TOKEN.findall(text) if strip_punctuation(token) and not is_pause(token)]


def strip_punctuation(token: str, keep: str = "") -> str:
    """Remove punctuation and invisible characters, other than those in `keep`, from both ends."""
    if token.isalnum():
        return token
    keep += _SPOKEN_PUNCTUATION
    return token.strip("".join(char for char in token if _is_unspoken(char) and char not in keep))


def _is_unspoken(char: str) -> bool:
    return unicodedata.category(char).startswith(("P", "Cf", "Cc")) or char in "`´<>|~"
