"""Cutting a transcript into the user's words, and spelling out numbers."""

import re
import unicodedata

from pipeline.text.phone_sets import is_pause

# A bracketed remark such as `[door slams]` is one token; a dash between two words ends the first.
_TOKEN = re.compile(r"\[[^\[\]]{1,80}\]|<[^<>]{1,80}>|\{[^{}]{1,80}\}|(?:(?!--)[^\s—–\[<{])+|\S")
_SPOKEN_PUNCTUATION = "%&"


def split_words(text: str) -> list[str]:
    """Split a text into words, which keep their punctuation. Pause marks and bare punctuation are not words.

    >>> split_words("Well—yes, <sil> [door slams] ...")
    ['Well', 'yes,', '[door slams]']
    """
    return [token for token in _TOKEN.findall(text) if strip_punctuation(token) and not is_pause(token)]


def strip_punctuation(token: str, keep: str = "") -> str:
    """Remove punctuation and invisible characters, other than those in `keep`, from both ends of a token.

    >>> strip_punctuation("(don't!)")
    "don't"
    """
    if token.isalnum():
        return token
    keep += _SPOKEN_PUNCTUATION
    return token.strip("".join(char for char in token if _is_unspoken(char) and char not in keep))


def is_plain(token: str) -> bool:
    """Whether a token is just a word, with no reading but those that a lexicon lists."""
    return token.rstrip(".,;!?").isalpha()


def _is_unspoken(char: str) -> bool:
    return unicodedata.category(char).startswith(("P", "Cf", "Cc")) or char in "`´<>|~"


_NUMERAL = re.compile(
    r"(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3}){1,4}|\d{1,15})"
    r"(?:(?P<ordinal>st|nd|rd|th)|(?P<plural>'?s)|(?P<decimals>\.\d{1,15})?(?P<percent>%)?)",
    re.ASCII,
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}


def readings(token: str) -> list[list[str]]:
    """List the ways to say a number in English, commonest first. A token that is no number has none.

    >>> readings("21st")
    [['twenty', 'first']]
    """
    match = _NUMERAL.fullmatch(token)
    if match is None:
        return []
    import inflect  # Takes a second, and most corpora have no digits.

    engine = inflect.engine()
    digits = match["whole"].replace(",", "")

    def say(number: str, *, group: int = 0, zero: str = "zero", andword: str = "") -> str:
        return str(engine.number_to_words(number, group=group, zero=zero, andword=andword))

    number = digits + (match["ordinal"] or match["decimals"] or "")
    phrases = [say(number), say(number, andword="and")]
    if (token.isdecimal() or match["plural"]) and len(digits) > 1:
        by_digit = [say(digits, group=1, zero="oh"), say(digits, group=1)]
        if digits.startswith("0"):
            phrases = by_digit
        elif len(digits) > 2:
            phrases += by_digit
        if len(digits) == 4 and digits[0] != "0" and not digits.endswith("000"):
            in_pairs = f"{say(digits[:2])} hundred" if digits.endswith("00") else say(digits, group=2, zero="oh")
            phrases.insert(0, in_pairs)
    elif token == "0":
        phrases.append("oh")

    if match["plural"]:
        phrases = [re.sub("[a-z]+$", lambda last: engine.plural_noun(last[0]), phrases[0])]
    unit = ["percent"] if match["percent"] else []
    if match["currency"]:
        unit = [_CURRENCIES[match["currency"]] + ("" if number == "1" else "s")]
    return [re.findall("[a-z]+", phrase) + unit for phrase in dict.fromkeys(phrases)]
