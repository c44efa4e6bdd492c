apiVersion: v2
name: millwright
description: Millwright's worker. See docs/production.md.
# The chart's own version. The image decides which release runs.
version: 0.1.0
