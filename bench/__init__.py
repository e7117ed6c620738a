"""Measures Longeron beside stock Aeron. docs/performance.md has the method."""
