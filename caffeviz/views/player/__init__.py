"""The sync player: a trace told step by step.

``build`` turns events into ``steps``, with every sentence and state worked out in Python. The
browser (``view.js``), the ``text`` form and the ``figures`` only look steps up in it.
"""

from caffeviz.views.player.view import PlayerView

__all__ = ["PlayerView"]
