"""Turning the text of transcripts into words with pronunciations."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from pipeline.text import espeak, ipa
from pipeline.text.lexicon import Lexicon, LexiconChoice, Variants, fold, is_plain
from pipeline.text.normalization import TextToken, strip_punctuation, tokenize
from pipeline.text.phone_sets import Symbols, are_short, choose_inventory, fits, is_pause, without_markup

TranscriptKind = Literal["auto", "words", "phones"]

_FOREIGN_SHARES = {30: 1 / 3, 10: 2 / 3}
"""From so many words on, a text is not English if CMUdict lacks more than this share of them."""
_LONGEST_NAME = 2
_PAIRS_SHOWN = 200


class Word(NamedTuple):
    """A word of a transcript.

    Attributes:
        spelling: The word as the user wrote it.
        pronunciations: The ways to say it, as indices of the inventory; none for noise or an unknown word.
        symbols: For each pronunciation, the lexicon's own symbol for each phone. Empty in a store of version 1.
        log_probabilities: For each pronunciation, with 0 for the likeliest. Empty if all are alike.
        is_guessed: The pronunciations are guessed from the spelling, and are no reference for a score.
        is_optional: The word may well be unspoken, as a remark in brackets or a speaker's name is.
        is_mapped: The phones are only the inventory's nearest to the `symbols`.
        is_tied: The word is optional, and is spoken exactly if the word before it is.
    """

    spelling: str
    pronunciations: tuple[tuple[int, ...], ...]
    symbols: tuple[tuple[str, ...], ...] = ()
    log_probabilities: tuple[float, ...] = ()
    is_guessed: bool = False
    is_optional: bool = False
    is_mapped: bool = False
    is_tied: bool = False

    @property
    def reference(self) -> tuple[tuple[int, ...], ...]:
        """The pronunciations that a score may hold a model to."""
        return () if self.is_guessed or self.is_optional else self.pronunciations

    def keeping(self, pronunciations: Mapping[int, tuple[int, ...]]) -> Word:
        """Keep only the pronunciations with the given numbers, and give them the new phones."""
        return self._replace(
            pronunciations=tuple(pronunciations.values()),
            symbols=tuple(self.symbols[n] for n in pronunciations if self.symbols),
            log_probabilities=tuple(self.log_probabilities[n] for n in pronunciations if self.log_probabilities),
        )


def pronounce(
    text: str,
    inventory: Inventory,
    *,
    lexicon: LexiconChoice = None,
    language: str | None = None,
    kind: TranscriptKind = "words",
) -> tuple[tuple[Word, ...], list[str]]:
    """Pronounce one text in the phones of a model, to align it. The other arguments are those of `Transcripts`.

    Returns:
        The words of `text`, and the spellings of those that the lexicon lacks.

    >>> words, missing = pronounce("Cats, zorble!", ENGLISH)
    >>> [ENGLISH.phones[phone] for phone in words[0].pronunciations[0]], words[0].symbols
    (['k', 'ae', 't', 's'], (('K', 'AE1', 'T', 'S'),))
    """
    findings = Findings()
    transcripts = Transcripts(
        [(text, False)], Symbols(), inventory, lexicon=lexicon, language=language, kind=kind, may_map=True
    )
    choose_inventory(transcripts.count_phones(), None, inventory, findings)
    [words] = transcripts.pronounce(inventory, findings)
    if not words:
        raise CorpusError(f"The text {text!r} holds no words.")
    return words, list(findings.missing_words)


class Transcripts:
    """Pronounces many transcripts together, because only together do they show whether they hold words or phones.

    Args:
        texts: Each text, and whether it is known to be a string of phones whatever the others are.
        symbols: What the symbols of the lexicon and of phone strings mean.
        fixed: The inventory, if it is known already.
        lexicon: Files of pronunciations, or `english` for CMUdict, which is also the default.
        language: The code of the language in which espeak-ng pronounces the words that the `lexicon` lacks.
        kind: Whether the texts hold words or phones.
        may_map: IPA symbols that the `fixed` inventory lacks stand for its nearest phones.

    Attributes:
        lexicon: The lexicon in use, or None if the texts hold phones.
    """

    def __init__(
        self,
        texts: Iterable[tuple[str, bool]],
        symbols: Symbols,
        fixed: Inventory | None,
        *,
        lexicon: LexiconChoice = None,
        language: str | None = None,
        kind: TranscriptKind = "auto",
        may_map: bool = False,
    ) -> None:
        self._texts = list(texts)
        self._symbols = symbols
        self._mapped_to = fixed if may_map and fixed and ipa.nearest("a", fixed) is not None else None
        self._is_default = not lexicon and not language
        self._language = language
        self._notes: list[str] = []
        undecided = [text for text, is_phones in self._texts if not is_phones]
        labels = Counter(label for text in undecided for label in text.split())
        if kind == "auto" and self._is_default and _look_like_phones(symbols.count_phones(labels), fixed):
            kind = "phones"
        self._phones = Counter(label for text, is_phones in self._texts if is_phones for label in text.split())
        self._tokens: dict[str, list[TextToken]] = {}
        self._counts: Counter[TextToken] = Counter()
        self.lexicon: Lexicon | None = None
        if not labels or kind == "phones":
            self._phones += labels
            return
        self.lexicon = Lexicon.load(lexicon) if lexicon or not language else Lexicon({}, "")
        self._tokenize(undecided, self.lexicon)
        if language:
            self.lexicon = self._with_espeak(self.lexicon, language)
        elif self._is_addition(self.lexicon):
            self._notes.append(f"Lexicon: {self.lexicon.name} has only some of the words, so it extends CMUdict.")
            self.lexicon = Lexicon.load(lexicon, with_cmudict=True)
            self._tokenize(undecided, self.lexicon)
        if self.lexicon.has_cmudict and not self._is_default and fixed in (None, ENGLISH):
            self._mapped_to = ENGLISH

    def count_phones(self) -> dict[str, Counter[str]]:
        """Count the phones of the lexicon and those of the phone strings, as `choose_inventory` takes them.

        Those that will be mapped to the nearest phones need not fit, and are left out.
        """
        sources = {}
        if self.lexicon:
            name = "CMUdict (the default --lexicon)" if self._is_default else self.lexicon.name
            sources[name] = self.lexicon.label_counts
        if self._phones:
            sources["the transcripts"] = self._phones
        for name, labels in sources.items():
            foreign = self._foreign(labels)
            sources[name] = self._count({label: n for label, n in labels.items() if label not in foreign})
        return {name: phones for name, phones in sources.items() if phones or not self._mapped_to}

    def pronounce(
        self, inventory: Inventory, findings: Findings, *, surely_english: bool = False
    ) -> list[tuple[Word, ...]]:
        """Return the words of each text, and record in `findings` those that the lexicon lacks.

        Raises:
            CorpusError: The lexicon lacks all words, or CMUdict lacks a third and the texts are not `surely_english`.
        """
        words = self._pronounce_words(self.lexicon, inventory, findings, surely_english) if self.lexicon else None
        phones = self._pronounce_phones(inventory, findings)
        return [
            tuple(phones[label] for label in text.split() if label in phones)
            if words is None or is_phones
            else tuple(words[token] for token in self._tokens[text])
            for text, is_phones in self._texts
        ]

    def _tokenize(self, texts: list[str], lexicon: Lexicon) -> None:
        self._tokens = {text: tokenize(text, lexicon) for text in set(texts)}
        self._counts = Counter(token for text in texts for token in self._tokens[text])

    def _surely_spoken(self) -> dict[str, int]:
        return {token.spelling: n for token, n in self._counts.items() if token == TextToken(token.spelling)}

    def _is_addition(self, lexicon: Lexicon) -> bool:
        """Whether a lexicon is in ARPAbet and lacks most of an English corpus's words, or has none of CMUdict's."""
        if lexicon.has_cmudict or not fits(self._count(lexicon.label_counts), ENGLISH):
            return False
        words = {fold(strip_punctuation(spelling)) for spelling in self._surely_spoken()}
        lacking = [word for word in words if not lexicon.pronounce(word)]
        if not lacking or (2 * len(lacking) <= len(words) and len(lexicon.entries) > len(words)):
            return False
        cmudict = Lexicon.load()
        is_partial = 2 * len(lacking) > len(words) or not any(word in cmudict for word in lexicon.entries)
        return is_partial and 2 * sum(bool(cmudict.pronounce(word)) for word in lacking) > len(lacking)

    def _with_espeak(self, listed: Lexicon, language: str) -> Lexicon:
        """Add espeak-ng's pronunciations of the words that `listed` lacks."""
        spellings = (strip_punctuation(token.spelling) for token in self._counts if token.kind == "word")
        # espeak-ng spells out words in capitals.
        spoken = espeak.pronunciations({word.lower() for word in spellings if word not in listed}, language)
        entries = {word: {phones: 1.0} for word, phones in sorted(spoken.items())} | dict(listed.entries)
        lexicon = Lexicon(entries, " and ".join(filter(None, [listed.name, f"espeak-ng's {language}"])))
        lexicon.files, lexicon.has_cmudict = listed.files, listed.has_cmudict
        return lexicon

    def _phone_of(self, label: str) -> str:
        """espeak-ng's stressed and unstressed vowels are the same phones."""
        return re.sub("[ˈˌ]", "", label) if self._language else label

    def _count(self, labels: Mapping[str, int]) -> Counter[str]:
        phones: Counter[str] = Counter()
        for label, count in labels.items():
            phones[self._phone_of(label)] += count
        return self._symbols.count_phones(phones)

    def _foreign(self, labels: Counter[str]) -> set[str]:
        """Find the labels that are IPA and need the inventory's nearest phone."""
        inventory, symbols = self._mapped_to, self._symbols
        if inventory is None:
            return set()
        beside_cmudict = self.lexicon is not None and self.lexicon.has_cmudict
        open_labels = {
            label: count
            for label, count in labels.items()
            if symbols[label].is_phone and not symbols.is_replaced(label) and not (beside_cmudict and label.isupper())
        }
        phones = self._count(open_labels)
        if not ipa.are_ipa(phones) or (inventory == ENGLISH and fits(phones, ENGLISH)):
            return set()
        # IPA's `y` is not ARPAbet's, so no IPA symbol is taken for an English phone by its name.
        return {
            label
            for label in open_labels
            if inventory == ENGLISH or symbols.index(self._phone_of(label), inventory) is None
        }

    def _indices(self, labels: Counter[str], inventory: Inventory, findings: Findings) -> dict[str, int | None]:
        """Find each label in the inventory, as `Symbols.index` does or by its nearest phone."""
        indices = {label: self._symbols.index(self._phone_of(label), inventory) for label in labels}
        pairs: dict[str, str] = {}
        for label in sorted(self._foreign(labels)):
            name = self._symbols[self._phone_of(label)].name
            indices[label] = index = ipa.nearest(name, inventory)
            pairs |= {} if index is None else {name: inventory.phones[index]}
        if pairs:
            listed = some((f"{symbol} as {phone}" for symbol, phone in pairs.items()), _PAIRS_SHOWN)
            findings.notes.append(f"Phones: IPA, taken as the nearest that there are ({listed}).")
        return indices

    def _pronounce_phones(self, inventory: Inventory, findings: Findings) -> dict[str, Word]:
        """Make each symbol of the phone strings a word of one phone. Pauses are no words."""
        phones = {}
        foreign = self._foreign(self._phones)
        for label, index in self._indices(self._phones, inventory, findings).items():
            symbol, is_mapped = without_markup(label)[0], label in foreign
            if index == inventory.silence or (index is None and is_mapped and ipa.is_prosody(label)):
                continue
            if index is None:
                findings.missing_words[label] += self._phones[label]
            is_phone = index is not None and index != IGNORED
            phones[label] = Word(symbol, ((index or 0,),) * is_phone, ((symbol,),) * is_phone, is_mapped=is_mapped)
        if phones:
            findings.notes.append("Transcripts: read as strings of phones.")
        return phones

    def _pronounce_words(
        self, lexicon: Lexicon, inventory: Inventory, findings: Findings, surely_english: bool
    ) -> dict[TextToken, Word]:
        """Look up or guess each distinct word, and keep the pronunciations whose phones are all in the inventory."""
        found = {token.spelling: lexicon.pronounce(token.spelling) for token in self._counts if token.kind == "word"}
        self._require_language(lexicon, found, surely_english)
        findings.notes += [*self._notes, f"Transcripts: words, pronounced as in {lexicon.name}."]
        guessed = _guess(lexicon, [token for token in self._counts if token.kind != "noise"], found)

        labels = lexicon.label_counts + Counter(
            label for variants in (*found.values(), *guessed.values()) for phones in variants for label in phones
        )
        index_of, foreign = self._indices(labels, inventory, findings), self._foreign(labels)
        timeless = set(filter(ipa.is_prosody, foreign))
        words = {}
        for token, count in self._counts.items():
            variants = guessed.get(token) or (found[token.spelling] if token.kind == "word" else {})
            usable: dict[tuple[int, ...], tuple[tuple[str, ...], float]] = {}
            is_known = False
            for phones, score in variants.items():
                phones = tuple(label for label in phones if label not in timeless)
                indices = tuple(index for label in phones if (index := index_of[label]) is not None)
                is_known |= len(indices) == len(phones)
                is_best = indices not in usable or score > usable[indices][1]
                if indices and len(indices) == len(phones) and IGNORED not in indices and is_best:
                    usable[indices] = tuple(without_markup(label)[0] for label in phones), score
            symbols, scores = zip(*usable.values(), strict=True) if usable else ((), ())
            scores = tuple(round(score - max(scores), 4) for score in scores) if len(set(scores)) > 1 else ()
            is_guessed = bool(usable) and token in guessed
            is_mapped = any(label in foreign for phones in variants for label in phones)
            words[token] = Word(
                token.spelling, tuple(usable), symbols, scores, is_guessed, token.is_optional, is_mapped, token.is_tied
            )
            if token.kind == "word" and (is_guessed or not is_known):
                name = strip_punctuation(token.spelling).lower() or token.spelling
                findings.missing_words[name] += count
                if is_guessed:
                    findings.guesses.setdefault(name, " ".join(symbols[0]))
        if stray := sorted(label for label, index in index_of.items() if index is None and label not in timeless):
            reason = f"pronunciations with {some(stray)}, which are not among the phones"
            findings.left_out.append(LeftOut(lexicon.name, reason))
        return words

    def _require_language(self, lexicon: Lexicon, found: Mapping[str, Variants], surely_english: bool) -> None:
        """Raise CorpusError if so many words are missing that the lexicon must be for another language."""
        spoken = Counter(self._surely_spoken())
        missing: Counter[str] = Counter()
        for spelling, count in spoken.items():
            if not found[spelling]:
                missing[strip_punctuation(spelling).lower()] += count
        total = spoken.total()
        if lexicon.has_cmudict and (surely_english or total <= _LONGEST_NAME) and all(map(str.isascii, missing)):
            return
        assumed_english = self._is_default and not surely_english
        foreign = assumed_english and any(
            total >= n and missing.total() > share * total for n, share in _FOREIGN_SHARES.items()
        )
        if foreign or (missing and missing.total() == total):
            raise CorpusError(
                f"{lexicon.name} lacks {missing.total():,} of {counted(total, 'transcribed word')} "
                f"({some(word for word, _ in missing.most_common())}). Give a --lexicon or their --language, "
                "--transcripts phones if they are phones, or --phones english if they are English after all."
            )


def _guess(lexicon: Lexicon, tokens: list[TextToken], found: Mapping[str, Variants]) -> dict[TextToken, Variants]:
    """Guess the fragments, and the words for which nothing was `found`. Only then is a guesser loaded or learned."""
    unknown = [token for token in tokens if token.kind == "word" and not found[token.spelling]]
    # Switchboard writes what was not said of a fragment in brackets.
    cut = {t: fold(re.sub(r"\[.*\]|[\W_]", "", t.spelling)) for t in tokens if t.kind == "fragment"}
    if not (unknown or cut):
        return {}
    guesser = lexicon.guesser
    # A first pass gathers the parts to guess, since the guesser is much faster on many at once.
    parts: dict[str, Variants] = {}
    for token in unknown:
        lexicon.pronounce(token.spelling, lambda part: parts.setdefault(part, {}))
    parts |= guesser.guess(parts) if guesser else {}
    guessed = {token: lexicon.pronounce(token.spelling, parts.__getitem__) for token in unknown}
    beginnings = guesser.guess(cut.values(), are_cut=True) if guesser else {}
    for token, letters in cut.items():
        # A whole word may be broken off too, but a lexicon's `th` and `b` are the names of letters.
        whole = lexicon.listed(letters) if re.search("[aeiou]|.y|[^a-z]", letters) else {}
        guessed[token] = lexicon.listed(token.spelling) or whole | beginnings.get(letters, {}) | whole
    return {token: variants for token, variants in guessed.items() if variants}


def is_same_text(stored: Sequence[Word], words: Sequence[Word], text: str) -> bool:
    """Whether `words`, read from `text`, come from the transcript and lexicon that gave a version 1 store its words.

    Only plain words show the lexicon, since numbers, markup and unknown words were read by other rules then.
    """
    spellings = [word.spelling for word in stored]
    spoken = " ".join(token for token in text.split() if not is_pause(token))
    is_respelt = spellings != [word.spelling for word in words]
    if is_respelt and re.findall(r"\w+", " ".join(spellings)) != re.findall(r"\w+", spoken):
        return False
    now = {word.spelling: set(word.reference) for word in words if not word.is_optional}
    return all(
        now[word.spelling] == set(word.pronunciations)
        for word in stored
        if word.spelling in now and is_plain(word.spelling) and (word.pronunciations or word.spelling.isascii())
    )


def _look_like_phones(tokens: Counter[str], fixed: Inventory | None) -> bool:
    """Whether the tokens of transcripts are phones rather than English words. Raises CorpusError if in doubt."""
    if not tokens or not are_short(tokens):
        return False
    if fits(tokens, fixed or ENGLISH):
        return True
    if ipa.are_ipa(tokens, share=1) and re.search("[\u0250-\u02b8ŋθðæ]", "".join(tokens)):
        return True
    cmudict = Lexicon.load()
    if sum(n for token, n in tokens.items() if not cmudict.pronounce(token)) > 0.1 * tokens.total():
        return True
    if 2 * sum(n for token, n in tokens.items() if len(token) == 1) > tokens.total():
        raise CorpusError(
            f"The transcripts could be phones or English words ({some(tokens)}). "
            "Say which with --transcripts phones or --transcripts words."
        )
    return False
