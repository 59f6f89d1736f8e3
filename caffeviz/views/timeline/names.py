"""Shortening names so that they stay apart. A profiler's kernels often differ only in one late word."""

import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+")
_FAMILY = re.compile(r"^(caffe_(gpu_|cpu_)?|aten::)")
_GAP = re.compile(r"[\W_]*…[\W_]*")


def shorter_forms(names: Iterable[str]) -> dict[str, list[str]]:
    """Each name, followed by ever shorter forms of it, none of which could stand for another of the names.

    The words that most names share are the first to go.
    """
    bare = {name: _FAMILY.sub("", name) for name in names}
    sharing = Counter(word for name in set(bare.values()) for word in set(_WORD.findall(name)))
    elided = {name: _elided(name, sharing) for name in set(bare.values())}
    uses = Counter(form for forms in elided.values() for form in forms)
    return {
        name: list(dict.fromkeys([name, rest, *(form for form in elided[rest] if uses[form] == 1)]))
        for name, rest in bare.items()
    }


def _elided(name: str, sharing: Counter[str]) -> list[str]:
    def keeping(most: int) -> str:
        return _GAP.sub("…", _WORD.sub(lambda word: word[0] if sharing[word[0]] <= most else "…", name))

    counts = sorted({sharing[word] for word in _WORD.findall(name)}, reverse=True)
    return [keeping(most) for most in counts[1:]]
