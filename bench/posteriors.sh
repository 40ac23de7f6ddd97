#!/usr/bin/env bash
# Posteriors of two simulators, against reference samples. PEER_PYTHON names a Python that has
# scikit-learn and pandas.
exec "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/posteriors.py" "$@"
