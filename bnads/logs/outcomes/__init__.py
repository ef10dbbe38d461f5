"""Clicks and conversions that arrive in files of their own."""
