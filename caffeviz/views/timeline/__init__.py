"""The timeline: one row for each engine on one time axis."""

from caffeviz.views.timeline.view import TimelineView

__all__ = ["TimelineView"]
