"""The words by which a .blend may know an avatar's owner: those of its objects, its file and its photo."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PureWindowsPath

# Files are called so, whoever they show.
_COMMON_WORD = re.compile(
    r"avatars?|heads?|faces?|scans?|splats?|gaussians?|(un)?masked|unprotected|offset|point|cloud|iteration|camera|scene"
    r"|aegis|lam|flame|final|take|test|new|old|copy|photos?|img|image|pictures?|output|export|model|assets?|documents"
    r"|downloads|desktop|tmp|the|and|with|from|for|.{,2}",
    re.I,
)
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_BETWEEN_WORDS = r"[ _.,-]*"
_SHORTEST_LONE_WORD = 4  # letters; a shorter one occurs by chance in a large file


class OldNames:
    """Finds them in any spelling, as in JaneDoe, doe_jane or camJaneDoe."""

    def __init__(self, names: Iterable[str], paths: Iterable[str]) -> None:
        files = [PureWindowsPath(path) for path in paths if path]
        names = [*(re.sub(r"\.\d+$", "", name) for name in names), *(file.stem for file in files)]
        spellings: set[str] = set()
        whole_names: set[str] = set()  # of one word
        self._lone_words: set[str] = set()
        for name in names:
            words = _own_words(name)
            self._lone_words.update(words[:2])
            spellings.update(_pairs(words))
            if len(words) > 1:
                spellings.add(_BETWEEN_WORDS.join(map(re.escape, re.findall(rf"{_WORD.pattern}|\d+", name))))
            elif words:
                whole_names.add(_whole(words[0]))
        for file in files:
            spellings.update(_pairs(_own_words(file.parent.name)))
        self._in_any_text = _any_of(spellings)
        self._in_names = _any_of(spellings | whole_names)

    def replaced(self, text: str, alias: str, is_name: bool) -> str:
        """Outside the names of things, as in a script, one word may well mean something else."""
        return (self._in_names if is_name else self._in_any_text).sub(alias, text)

    def may_be_in(self, text: str) -> bool:
        """Also where only a first or a last name stands."""
        words = (word for word in self._lone_words if len(word) >= _SHORTEST_LONE_WORD)
        return bool(self._in_names.search(text)) or any(re.search(_whole(word), text, re.I) for word in words)


def _any_of(patterns: set[str]) -> re.Pattern[str]:
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)", re.I)


def _own_words(name: str) -> list[str]:
    return [word for word in _WORD.findall(name) if not _COMMON_WORD.fullmatch(word)]


def _pairs(words: list[str]) -> list[str]:
    """Each two neighbours, in either order."""
    pairs = [pair for first, second in pairwise(words) for pair in ((first, second), (second, first))]
    return [_BETWEEN_WORDS.join(map(re.escape, pair)) for pair in pairs]


def _whole(word: str) -> str:
    """The word where it is no part of a longer one. A capital starts one, and Blender puts two before a name."""
    return rf"(?-i:(?<![A-Za-z])|(?=[A-Z][a-z])|(?<=^[A-Z][A-Z])){re.escape(word)}(?-i:(?![a-z]))"
