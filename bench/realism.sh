#!/usr/bin/env bash
# Default samples beside scikit-learn's baselines, judged by scikit-learn. PEER_PYTHON names a Python
# that has scikit-learn and pandas.
exec "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/realism.py" "$@"
