"""Cutting a transcript, as people type it, into words and markup."""

import html
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pipeline.text.phone_sets import is_noise, is_pause


class TextToken(NamedTuple):
    """A word, the beginning of one, or a noise. `is_optional` and `is_tied` are as in `Word`."""

    spelling: str
    kind: Literal["word", "fragment", "noise"] = "word"
    is_optional: bool = False
    is_tied: bool = False


_LETTER = r"[^\W\d_]"
_SPOKEN_PUNCTUATION = "%&"

_ENTITY = re.compile(r"&#?\w{1,10};")
_INVISIBLE = re.compile(
    r"\u00ad(?:[ \t]*\r?\n\s*)?|[\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    r"|</?(?:[abciu]|em|strong|span|font|small|mark|su[bp])(?:\.[\w.]+|\s[^<>=]{1,30}=[^<>]{0,200})?>",
    re.IGNORECASE,
)
_CLOCK = r"\d{1,3}(?::\d\d){1,2}(?:[.,:-]\d{1,3})?"
_NEVER_SPOKEN = re.compile(
    rf"""
    </\w{{1,20}}> | <(?:br|hr|div|li|h\d|html|body)\s?/?> | <\w{{1,20}}\s[^<>=]{{1,30}}=[^<>]{{0,200}}>
    | <v[ .][^<>]{{1,80}}> | \{{\\[^{{}}]{{1,80}}\}}                           # HTML and subtitle tags
    | [\[(<{{\#]\s?{_CLOCK}(?:\s?(?:-+>?|–)\s?{_CLOCK})?\s?[\])>}}\#]            # time stamps
    | (?<![\w:.]){_CLOCK}\s?-->\s?{_CLOCK} | (?<![\w:.])0\d?:\d\d:\d\d(?:[.,:]\d+)? | \x15[\d_]+\x15
    | \((?:\d{{0,2}}\.\d{{1,2}}s?|\d{{1,2}}(?:\.\d)?\ ?s(?:ec)?)\)               # lengths of pauses
    | ^\*\w{{1,8}}: | ^%[a-z]{{3,4}}:\t.* | ^@[A-Z][\w ]{{1,30}}(?::\t.*|$)       # CHAT's speakers, tiers and headers
    """,
    re.VERBOSE | re.MULTILINE,
)
_BROKEN = re.compile(rf"(?<!\w)({_LETTER}+)([-‐][ \t]*\r?\n\s*|\u200b)({_LETTER}+)")
_NAME = r"[^\W\d_a-z][\w.'’-]{0,24}"
_MAY_BE_UNSPOKEN = re.compile(
    rf"""
    \(\([^()]{{0,1000}}\)\) | \[[^\[\]]{{1,1000}}\](?!-) | <[^<>]{{1,1000}}> | \{{[^{{}}]{{1,1000}}\}}
    | (?<!\w)\([^()]{{1,1000}}\)(?!{_LETTER}) | \([^()]{{4,1000}}\)                 # but not (be)cause or friend(s)
    | (?<!\S)\*{_LETTER}[\w ]{{1,40}}\*(?!\w)
    | (?:^|(?<=[.?!\])>]\s))[ \t]{{0,20}}
      (?:(?P<label>(?:{_NAME}|(?i:speaker|interviewer))(?:\ (?:{_NAME}|\d{{1,3}})){{0,2}})
         (?=(?:\ ?\([^()]{{1,40}}\))?\ {{0,3}}:(?!\d|:|[a-z])):?
      | {_CLOCK}(?=\s))
    """,
    re.VERBOSE | re.MULTILINE,
)
_ROLE = re.compile(
    r"(?:[a-z]|sp|spk|int|iv|speaker|interviewe[re]|participant|respondent|subject|moderator|researcher)"
    r"(?:[ _-]?\d+|[ _][a-z])?",
    re.IGNORECASE,
)
_NOISE_NAMES = re.compile(
    r"(?:laugh|cough|sigh|sniff|chuckl|giggl|sneez|breath|gasp|groan|paus|inhal|exhal|nois)(?:e|s|es|ing|ter)?"
    r"|unclear|inaudible|unintelligible|indistinct|crosstalk|applause|music|silence|overlap|sic|x{2,}|\?*",
    re.IGNORECASE,
)
_UNINTELLIGIBLE = re.compile(r"xxx|XXX+|yyy|&=\S+")
_BREATH_OR_BLANK = re.compile(r"[.·°]?hh+[.,°]?|[.·]h|_{3,}[.,?]?|\?{3,}")
_OVERLAP_IN_WORD = re.compile(rf"(?<![\w'’])([\w'’]*{_LETTER})[\[\]](?=({_LETTER}[\w'’]*)(?![\w'’]|\]-))")
_CONSONANTS = r"(?<![\w'’-])(?i:[b-df-hj-np-tv-xz]{1,3})"
# A dash after a few consonants, or a stutter such as `th-the`, but not `t-test`.
_CUT_SHORT = re.compile(rf"({_CONSONANTS})(?:--|[—–]|-(?=(?i:\1)(?!est\b)[-a-z]))")
_DASHES = re.compile(r"-{2,}|—|(?<!\d)–(?!\d)|(?<=[^\d\s])–|(?<=\d)–(?!\d)|\u200b")
_SPACE_MISSING = re.compile(rf"(?:…|\.\.|[;!?])(?=[\w“‘\"])|,(?={_LETTER}|[“‘])|(?<={_LETTER}),(?=\d|\"\w)")
_RUN_TOGETHER = re.compile(rf"(?<![\w.'’])([\w'’]*{_LETTER}{{2}})([.:])(?!(?:com|org|net|edu|gov)\b)({_LETTER}[\w'’]*)")
_WORD = re.compile(r"[$£€¥][\d.,]+ (?:thousand|[mb]illion|trillion)\b\S*|\S+")
_CHAT_MARKS = re.compile(r"^&[-~](?=\w)|(?<=\w)@[a-z]{1,2}(?::\w+)?(?![\w.])")
_FRAGMENT = re.compile(rf"&\+\w+|\W*{_LETTER}+(?:\[[\w']+\])?[-‐‑–][,.…\"”]*")


def tokenize(text: str, known: Container[str] = ()) -> list[TextToken]:
    """Split a text into words, which keep their punctuation. Markup that is never spoken is dropped.

    Args:
        text: A transcript.
        known: The words of a lexicon, which settle whether two pieces are one word.

    >>> [(token.spelling, token.kind, token.is_optional) for token in tokenize("A: <i>Th-</i> yes…(so) [cough]")]
    [('Th-', 'fragment', False), ('yes…', 'word', False), ('(so)', 'word', True), ('[cough]', 'noise', True)]
    """
    if text.replace(" ", "").replace("'", "").isalpha():
        return list(_tokens(text.split()))

    def mend(broken: re.Match[str]) -> str:
        first, gap, second = broken.groups()
        if first + second in known and (gap != "\u200b" or first not in known or second not in known):
            return first + second
        if gap == "\u200b" or second.lower().startswith(first.lower()):
            return broken[0]
        return f"{first}-{second}" if first in known and second in known else first + second

    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _OVERLAP_IN_WORD.sub(lambda cut: cut[1] if cut[1] + cut[2] in known else cut[0], text)
    text = _BROKEN.sub(mend, _NEVER_SPOKEN.sub(" ", _INVISIBLE.sub("", text)))
    tokens: list[TextToken] = []
    reached = 0
    for aside in _MAY_BE_UNSPOKEN.finditer(text):
        tokens += _tokens(_split(text[reached : aside.start()], known))
        tokens += _aside(aside[0].strip(), known, is_label=bool(aside["label"]))
        reached = aside.end()
    return tokens + list(_tokens(_split(text[reached:], known)))


def strip_punctuation(token: str, keep: str = "") -> str:
    """Remove punctuation and invisible characters, other than those in `keep`, from both ends of a token.

    >>> strip_punctuation("(don't!)")
    "don't"
    """
    if token.isalnum():
        return token
    keep += _SPOKEN_PUNCTUATION
    return token.strip("".join(char for char in token if _is_unspoken(char) and char not in keep))


def _is_unspoken(char: str) -> bool:
    return unicodedata.category(char).startswith(("P", "Cf", "Cc")) or char in "`´<>|~^=+°↑↓♪♫"


def _aside(text: str, known: Container[str], *, is_label: bool) -> list[TextToken]:
    """The tokens of a remark in brackets, a speaker's label or a time, which are spoken all or not at all."""
    inner = text.strip("()[]<>{}* ")
    if is_pause(text) or ((is_label or inner.endswith(":")) and _ROLE.fullmatch(inner.rstrip(":"))):
        return []
    is_code = text[0] in "<{[" and " " not in inner and (text[0] != "[" or inner not in known)
    if not is_label and (_NOISE_NAMES.fullmatch(inner) or (is_code and any(map(str.isalpha, inner)))):
        return [TextToken(text, "noise", is_optional=inner.lower() != "unk")]
    spellings = [token for token in _split(text, known) if strip_punctuation(token)]
    tokens = _tokens(spelling.strip("[]<>{}") for spelling in spellings)
    return [token._replace(is_optional=True, is_tied=number > 0) for number, token in enumerate(tokens)]


def _split(text: str, known: Container[str]) -> list[str]:
    """Split at spaces and dashes, and where a space is missing after punctuation."""

    def part(joined: re.Match[str]) -> str:
        first, mark, second = joined.groups()
        is_lengthened = mark == ":" and first + second in known
        is_abbreviation = joined[0] in known or joined.string.startswith(".", joined.end()) * len(second) == 1
        return joined[0] if is_lengthened or is_abbreviation else f"{first}{mark} {second}"

    text = _SPACE_MISSING.sub(r"\g<0> ", _DASHES.sub(" ", _CUT_SHORT.sub(r"\1- ", text)))
    return _WORD.findall(_RUN_TOGETHER.sub(part, _CUT_SHORT.sub(r"\1- ", text)))


def _tokens(spellings: Iterable[str]) -> Iterator[TextToken]:
    return filter(None, map(_token, spellings))


@lru_cache(maxsize=1 << 16)
def _token(spelling: str) -> TextToken | None:
    if is_pause(spelling):
        return None
    if _BREATH_OR_BLANK.fullmatch(spelling):
        return TextToken(spelling, "noise", is_optional=True)
    if is_noise(spelling) or _UNINTELLIGIBLE.fullmatch(spelling.rstrip(".,?!")):
        return TextToken(spelling, "noise", is_optional=spelling.startswith(("&", "+")))
    if spelling.isalpha():
        return TextToken(spelling)
    if _FRAGMENT.fullmatch(spelling):
        return TextToken(spelling, "fragment")
    if strip_punctuation(spelling):
        return TextToken(_CHAT_MARKS.sub("", spelling))
    return TextToken(spelling, is_optional=True) if spelling in ("+", "=", "@") else None
