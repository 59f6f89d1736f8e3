"""The course as a static site that runs Python in the browser: ``caffeviz site DIR``.

``build`` puts it together from ``runtime`` (Pyodide and the wheels), ``lite`` (JupyterLite), ``reading`` (a lesson
as a page), ``needs`` (which lessons a browser cannot run), ``shipping`` (what students install) and ``templates``.
``session`` also runs in the browser, and ``precompile`` and ``rehearse`` only in its Python, under Node.
"""
