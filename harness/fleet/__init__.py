"""A fleet in miniature: real jobs go through `serve` into OpenSearch, alerts and the pages, while things break.

It knows what it launched, and every count must match. Linux only.

python -m harness.fleet [--seed 1] [--repositories 8]
"""
