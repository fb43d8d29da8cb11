"""What models can do, and how to meet a request with that. No I/O, no clock, no settings."""

from ._errors import DeltaicError, ManifestError, UsageError, suggest
from ._manifest import Endpoint, Manifest, Rule, Source, parse_manifest
from ._plan import Needs, OnMissing, Plan, Policy, Reason, Refusal, Step, issuer
from ._planner import plan
from ._profile import VALUES, Fact, Layer, Profile, layer_from, resolve
from ._schemas import Feature, features, fit
from ._strategies import STRATEGIES, Strategy
from ._vocabulary import CAPABILITIES, TASKS, Support, capability_name

__all__ = [
    "CAPABILITIES",
    "STRATEGIES",
    "TASKS",
    "VALUES",
    "DeltaicError",
    "Endpoint",
    "Fact",
    "Feature",
    "Layer",
    "Manifest",
    "ManifestError",
    "Needs",
    "OnMissing",
    "Plan",
    "Policy",
    "Profile",
    "Reason",
    "Refusal",
    "Rule",
    "Source",
    "Step",
    "Strategy",
    "Support",
    "UsageError",
    "capability_name",
    "features",
    "fit",
    "issuer",
    "layer_from",
    "parse_manifest",
    "plan",
    "resolve",
    "suggest",
]
