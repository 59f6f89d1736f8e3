"""A JupyterHub for a class on one machine: ``jupyterhub -f jupyterhub_config.py``, as root.

Students log in with their accounts on the machine. Put a web server with HTTPS in front of port 8000.
"""

c = get_config()  # noqa: F821

c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.LocalAuthenticator.allowed_groups = {"students"}

# Each start adds the lessons that a student lacks, with the student's own rights, and overwrites nothing.
start = 'caffeviz lab ~/caffeviz-course --no-launch; exec jupyterhub-singleuser "$@"'
c.Spawner.cmd = ["sh", "-c", start, "sh"]
c.Spawner.default_url = "/lab/tree/caffeviz-course/00_tour.ipynb"
c.Spawner.http_timeout = 180  # A whole class logs in within the same minute.

# Students seldom shut a finished lesson down, so end kernels that have been idle for an hour.
c.Spawner.args = [
    "--MappingKernelManager.cull_idle_timeout=3600",
    "--MappingKernelManager.cull_connected=True",
]

c.Spawner.environment = {
    "OPENBLAS_NUM_THREADS": "1",  # Or each kernel starts a thread for every core, and all timings become noise.
    "CAFFEVIZ_DEVICE": "simulated",  # Or the whole class opens one GPU. The lessons give the same results.
}
