"""Blend policies and preset recipes."""
