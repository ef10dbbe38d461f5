"""Slates for whole tables of visitors and offers."""
