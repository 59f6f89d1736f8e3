"""Taking the folders out of a prototxt's paths, for pages and pictures that will be handed to others."""

import re

_PATH_FIELDS = "source|mean_?file|file_name|net|train_net|test_net|snapshot_prefix|weights|learned_net"
_FIELD = re.compile(rf'\b({_PATH_FIELDS}|root_folder|param_str|module): "((?:[^"\\\n]|\\.)*)"')
# In a prototxt a backslash is doubled. A single one before n, r or t was meant as a separator too.
_SEPARATOR = r"(?:/|\\\\|\\(?=[nrt]))"
# The folders of a path within free text. A fraction such as 1/255 is none.
_FOLDERS = re.compile(
    r"(?<![\w.~/-])(?![\d.]+/[\d.]+(?![\w/]))(?:[A-Za-z]:)?[\w.~-]*(?:/|\\\\)(?:[^'\",:=]*(?:/|\\\\))?"
)


def _shortened(match: re.Match[str]) -> str:
    name, value = match.groups()
    if name in ("param_str", "module"):
        value = _FOLDERS.sub("", value)
    elif name == "root_folder":
        value = "…" if value else ""
    else:
        value = next(filter(None, reversed(re.split(_SEPARATOR, value))), "")
    return f'{name}: "{value}"'


def without_folders(text: str) -> str:
    """Text in which ``source: "/data/train_lmdb"`` and the like have only the file's name."""
    return _FIELD.sub(_shortened, text)
