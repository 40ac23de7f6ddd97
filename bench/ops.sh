#!/usr/bin/env bash
# Each family of ops on one tape, beside JAX and PyTorch. PEER_PYTHON names the Python that has them.
exec python3 "$(dirname "$0")/ops.py" "$(command -v op_workload)" "$@"
