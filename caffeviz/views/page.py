"""A view as one HTML file that needs no kernel, server or network."""

import base64
import html
import re
import zlib

from caffeviz.views import palette
from caffeviz.views.bundle import Bundle

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<title>{title}</title>
<style>
{style}
</style>
</head>
<body class="cv-page">
<noscript><pre>{text}</pre></noscript>
<script type="module">
{script}
startPage("{data}");
</script>
</body>
</html>
"""


def html_page(code: Bundle, text: str, packed: bytes) -> bytes:
    """The page that runs ``code`` on ``packed``. Users' text enters only escaped or in base64."""
    return _PAGE.format(
        title=html.escape(text.partition("\n")[0]),
        text=html.escape(text),
        style=palette.style_sheet() + code.style.replace("\f", "\n"),
        script=re.sub(r"<(?=/script|!--)", r"\\x3c", code.script, flags=re.I),
        data=base64.b64encode(zlib.compress(packed, 1)).decode("ascii"),
    ).encode("utf-8", "replace")
