"""How English reads numbers, money, times, signs and abbreviations aloud."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

ABBREVIATIONS = {
    "approx": "approximately", "apr": "april", "aug": "august", "ave": "avenue", "capt": "captain", "ch": "chapter",
    "col": "colonel", "dec": "december", "dept": "department", "e.g": "for example", "feb": "february",
    "fig": "figure", "gen": "general", "gov": "governor", "i.e": "that is", "jan": "january", "lt": "lieutenant",
    "nov": "november", "oct": "october", "pp": "pages", "prof": "professor", "rd": "road", "rev": "reverend",
    "sen": "senator", "sept": "september", "sgt": "sergeant", "vol": "volume", "vs": "versus",
}  # fmt: skip
"""Readings of a word with a full stop after it, beside those that the lexicon lists."""

_SIGNS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "×": "times", "w/": "with"}
_UNITS = {
    "%": "percent|percent", "°": "degree|degrees", "°c": "degree celsius|degrees celsius|degrees",
    "°f": "degree fahrenheit|degrees fahrenheit|degrees", "¢": "cent|cents", "p": "p|p|pence",
    "km": "kilometer|kilometers", "m": "meter|meters|million", "cm": "centimeter|centimeters",
    "mm": "millimeter|millimeters", "kg": "kilogram|kilograms|kilos", "g": "gram|grams", "mg": "milligram|milligrams",
    "ml": "milliliter|milliliters", "lb": "pound|pounds", "lbs": "pound|pounds", "oz": "ounce|ounces",
    "ft": "foot|feet|foot", "mph": "mile per hour|miles per hour|miles an hour", "hz": "hertz|hertz",
    "ms": "millisecond|milliseconds", "min": "minute|minutes", "hr": "hour|hours", "hrs": "hour|hours",
    "k": "thousand|thousand|k", "bn": "billion|billion", "x": "times|times", "+": "plus|plus",
}  # fmt: skip
"""The singular, and then the plurals."""
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}

_NUMBER = r"(?:(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,15})?|\.\d{1,15})"
_MONEY = re.compile(rf"([$£€¥])({_NUMBER}) ?(k|m|bn?|thousand|[mb]illion|trillion)?|({_NUMBER})([$£€¥])", re.ASCII)
_TIME = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d)|(?:\.([0-5]\d))?(?=[ap]\.?m))(?:([ap])\.?m\.?)?", re.ASCII)
_DATE = re.compile(r"(\d\d?)[/.](\d\d?)[/.](\d{4}|\d\d)|(\d{4})-(\d\d)-(\d\d)", re.ASCII)
_FRACTION = re.compile(r"(?:(\d{1,4}) )?(\d{1,2})[/⁄]([2-9]|[1-9]\d|100)", re.ASCII)
_RANGE = re.compile(r"([$£€¥]?[\d.,:]+)[-–]([$£€¥]?\d[^-–]*)", re.ASCII)
_AMOUNT = re.compile(rf"({_NUMBER})(\D*)", re.ASCII)
_ROMAN = re.compile(r"(x{0,3})(ix|iv|v?i{0,3})")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


def readings(token: str) -> list[list[str]]:
    """List the ways to say a lower-case number, amount, time, date or sign, commonest first. Others have none.

    >>> readings("21st"), readings("10:00")[0]
    ([['twenty', 'first']], ['ten', "o'clock"])
    """
    return [phrase.replace("-", " ").replace(",", "").split() for phrase in dict.fromkeys(_phrases(token))]


def roman_readings(word: str) -> list[list[str]]:
    """List the ways to say a lower-case Roman numeral below 40, as in `Act II` and `Henry VIII`."""
    if not word or not (match := _ROMAN.fullmatch(word)):
        return []
    units = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"].index(match[2])
    number = 10 * len(match[1]) + units
    return [*readings(str(number)), ["the", *readings(f"{number}th")[0]]]


def _phrases(token: str) -> list[str]:
    if token in _SIGNS:
        return [_SIGNS[token]]
    if token in _UNITS and token.isalpha() and len(token) > 1:
        return _UNITS[token].split("|")[::-1]
    token = re.sub("[¼-¾⅐-⅞]", lambda part: " " + unicodedata.normalize("NFKC", part[0]), token).strip()
    if len(token) > 40 or not any(map(str.isdigit, token)):
        return []
    if signs := {"-": ["minus", "negative"], "−": ["minus", "negative"], "+": ["plus"], "#": ["number"]}.get(token[0]):
        return _each(signs, _phrases(token[1:]))
    if match := _MONEY.fullmatch(token):
        return _money(match[1] or match[5], match[2] or match[4], match[3])
    if match := _TIME.fullmatch(token):
        return _time(int(match[1]), int(match[2] or match[3] or 0), match[4])
    match = _DATE.fullmatch(token)
    if match and (dates := _date(*(match.group(1, 2, 3) if match[1] else match.group(5, 6, 4)))):
        return dates
    if match := _FRACTION.fullmatch(token):
        return _fraction(*match.groups())
    if match := _RANGE.fullmatch(token):
        return _each(_phrases(match[1])[:2], ["to", ""], _phrases(match[2])[:2])
    if match := _AMOUNT.fullmatch(token):
        return _amount(*match.groups())
    return []


def _each(*choices: Iterable[str]) -> list[str]:
    return [" ".join(parts) for parts in product(*choices)]


@cache
def _engine() -> Any:
    import inflect  # Takes a second, and most corpora have no digits.

    return inflect.engine()


def _say(number: str | int, *, group: int = 0, zero: str = "zero", andword: str = "") -> str:
    return str(_engine().number_to_words(number, group=group, zero=zero, andword=andword))


def _quantity(number: str) -> list[str]:
    """A number as an amount, and not as a year or a code."""
    whole, _, decimals = number.replace(",", "").partition(".")
    if decimals:
        before = [_say(whole)] if whole.strip("0") else ["zero", "", "oh", "nought"] if whole else ["", "zero"]
        return _each(before, ["point"], [_say(decimals, group=1, zero=zero) for zero in ("zero", "oh")])
    phrases = [_say(whole), _say(whole, andword="and")]
    if phrases[1].startswith("one "):
        phrases.append("a" + phrases[1].removeprefix("one"))
    if re.fullmatch("[1-9][1-9]00", whole):
        phrases.append(f"{_say(whole[:2])} hundred")
    return phrases


def _numeral(digits: str) -> list[str]:
    """Bare digits, which may also be a year, or a code that is read digit by digit."""
    by_digit = [_say(digits, group=1, zero="oh"), _say(digits, group=1)]
    if digits.startswith("0"):
        return by_digit if len(digits) > 1 else ["zero", "oh"]
    phrases = _quantity(digits)
    if len(digits) in (3, 4) and not digits.endswith("000"):
        in_pairs = f"{_say(digits[:-2])} {_after_hundreds(int(digits[-2:])) or 'hundred'}"
        is_year = len(digits) == 4 and digits[1:3] != "00"
        phrases.insert(0 if is_year else len(phrases), in_pairs)
    return phrases + by_digit * (len(digits) > 2)


def _after_hundreds(number: int) -> str:
    return "" if not number else _say(number) if number > 9 else f"oh {_say(number)}"


def _amount(number: str, suffix: str) -> list[str]:
    phrases = _numeral(number) if number.isdecimal() else _quantity(number)
    if not suffix:
        return phrases
    if suffix in ("st", "nd", "rd", "th") and "." not in number:
        return [_say(number.replace(",", "") + suffix, andword=andword) for andword in ("", "and")]
    if suffix in ("s", "'s"):
        return [re.sub("[a-z]+$", lambda last: _engine().plural_noun(last[0]), phrases[0])]
    if suffix in _UNITS:
        singular, *plurals = _UNITS[suffix].split("|")
        return _each(_quantity(number), [singular] if number == "1" else plurals)
    return []


def _money(sign: str, number: str, scale: str | None) -> list[str]:
    one, many, one_cent, many_cents = _CURRENCIES[sign]
    whole, _, decimals = number.partition(".")
    if scale or len(decimals) > 2:
        return _each(_quantity(number), [_SCALES.get(scale or "", scale or "")], [many, ""])
    cents = int(decimals.ljust(2, "0"))
    units = [f"one {one}", f"a {one}"] if whole == "1" else _each(_quantity(whole or "0"), [many])
    if not cents:
        return units + _quantity(whole or "0")[:1]
    small = f"{_say(cents)} {one_cent if cents == 1 else many_cents}"
    if not whole.strip("0"):
        return [small]
    short = f"{_quantity(whole)[0]} {_after_hundreds(cents)}"
    phrases = _each(units, [f"and {small}", _say(cents), small])
    return [*phrases[:3], short, *phrases[3:]]


def _time(hour: int, minute: int, half: str | None) -> list[str]:
    hours = [_say(hour), _say((hour - 1) % 12 + 1)]
    if half:
        return _each(hours[:1], [_after_hundreds(minute)], [f"{half}. m."])
    if not minute:
        return [f"{hours[1]} o'clock", *hours, *[f"{hours[0]} hundred"] * (hour > 12)]
    phrases = _each(hours, [_after_hundreds(minute)])
    if minute % 5 == 0:
        distance = min(minute, 60 - minute)
        beside = f"past {hours[1]}" if minute <= 30 else f"to {_say(hour % 12 + 1)}"
        phrases.append(f"{ {15: 'quarter', 30: 'half'}.get(distance) or _say(distance) } {beside}")
    return phrases


def _date(first: str, second: str, year: str) -> list[str]:
    """Either of the first two numbers may be the month."""
    phrases = []
    for month, day in ((int(first), int(second)), (int(second), int(first))):
        if 1 <= month <= 12 and 1 <= day <= 31:
            name, ordinal = _MONTHS[month - 1], _say(f"{day}th")
            phrases += [f"{name} {ordinal}", f"the {ordinal} of {name}"]
    return _each([*phrases, f"{_say(first)} {_say(second)}"], _numeral(year)[:1]) if phrases else []


def _fraction(whole: str | None, above: str, below: str) -> list[str]:
    part = {"2": "half", "4": "quarter"}.get(below) or _say(f"{below}th").removeprefix("one ")
    parts = [f"a {part}", f"one {part}"] if above == "1" else [f"{_say(above)} {_engine().plural_noun(part)}"]
    if whole:
        return _each([f"{_say(whole)} and"], parts)
    parts *= int(above) < int(below)
    return [*parts, *["half"] * (above + below == "12"), *_each([_say(above)], ["", "out of", "over"], [_say(below)])]
