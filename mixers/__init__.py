"""Blend policies and preset recipes. A policy is function(groups, budget, **options) -> {group name: quota}."""

BUILT_IN = {
    "explicit": "weights:explicit",
    "natural": "weights:natural",
    "temperature": "weights:temperature",
    "upsample": "upsample:upsample",
}
