"""Measurements that write their own tables and charts into docs/."""
