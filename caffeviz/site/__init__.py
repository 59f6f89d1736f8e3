"""The course as a static site that runs Python in the browser: ``caffeviz site DIR``.

``build`` puts it together from ``runtime`` (Pyodide and the wheels), ``lite`` (JupyterLite), ``reading`` (a lesson
as a page) and ``templates``. ``session`` alone also runs in the browser.
"""
