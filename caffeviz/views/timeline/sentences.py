"""One plain sentence for each span and wait. ``TIME`` stands where the browser puts its length."""

from caffeviz.analysis.spans import HostWait, Span
from caffeviz.util.text import format_bytes, format_flops
from caffeviz.views.layer_kernels import LAYER_KERNELS

TIME = "\0"

_COPIES = {
    "h2d": "to the device",
    "d2h": "to the host",
    "compute": "within the device",
    "host": "on the host",
}
_WAITS = {
    "download": f"needs values from the device, so the host waits {TIME} for earlier work and then the copy.",
    "upload": f"is a blocking upload, so the host waits {TIME} for earlier work and then the copy.",
    "result": f"needs its result at once, so the host waits {TIME} until the device has computed it.",
    "pageable copy": f"holds the host for {TIME}: only pinned memory can be copied in the background.",
}


def about_work(span: Span) -> str:
    stream = f", on stream {span.stream}" if span.stream and span.lane != "host" else ""
    if span.kind == "work":
        worker = "host" if span.lane == "host" else "device"
        # A layer's kernel has no true count of FLOPs, only the model's one for each value.
        about = LAYER_KERNELS.get(span.name) if span.origin.layer else None
        amounts = [format_flops(span.flops)] if span.flops and not about else []
        if span.nbytes:
            amounts.append(f"{format_bytes(span.nbytes)} of memory traffic")
        cost = f": {' and '.join(amounts)}" if amounts else ""
        return f"The {worker} spends {TIME} on {span.name}{stream}{cost}." + (
            f" {about.purpose}" if about else ""
        )
    what = format_bytes(span.nbytes) if span.nbytes else "values"
    memory = " through pageable memory" if span.kind == "pageable copy" else ""
    return f"{span.name} copies {what} {_COPIES[span.lane]}{memory} in {TIME}{stream}."


def about_launch(work: Span) -> str:
    return f"The host takes {TIME} to put {work.name} in the device's queue."


def about_wait(wait: HostWait, awaited: Span | None) -> str:
    if wait.kind != "synchronize":
        return f"{wait.cause}() {_WAITS[wait.kind]}"
    if awaited is None:
        return f"{wait.cause}() holds the host for {TIME}."
    return f"{wait.cause}() holds the host for {TIME}, until {awaited.name} is done."


def about_layer(name: str, on_host: bool) -> str:
    return f"The {'host' if on_host else 'device'} is in {name} for {TIME}, from its first work to its last."
