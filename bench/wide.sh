#!/usr/bin/env bash
# Default training on wide tables. PEER_PYTHON names a Python that has NumPy.
exec "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/wide.py" "$@"
