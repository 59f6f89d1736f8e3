"""How fast gemm runs here: measurement, the roofline, and modelled cards to race."""

from caffeviz.analysis.cards import CARDS, Card
from caffeviz.profiling.profile import GemmProfile, Race
from caffeviz.profiling.records import Gemm, Roof, Row, Timing, Use
from caffeviz.profiling.sweep import profile_gemm

__all__ = ["CARDS", "Card", "Gemm", "GemmProfile", "Race", "Roof", "Row", "Timing", "Use", "profile_gemm"]
