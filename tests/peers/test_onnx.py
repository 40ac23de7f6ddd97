"""ONNX's node tests, through the public API. They are skipped without PyPI's onnx.

It prints how many pass, and the rest by reason.
"""

import inspect
import unittest
import warnings
from collections import Counter, defaultdict
from importlib.util import find_spec

import numpy as np

from binding import Refusal, ad, tensor
from onnx_ops import OPERATORS, UNWRITTEN, Inexpressible

FLOATS, OTHERS = {1, 11}, {6, 7, 9}  # float32 and float64; int32, int64 and bool


def float_cases():
    """Those of one node that have a float, and no type that we lack."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        is_single = len(graph.node) == 1 and "expanded" not in case.name
        if is_single and types & FLOATS and types <= FLOATS | OTHERS:
            yield case


def as_array(value):
    from onnx import TensorProto, numpy_helper

    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def attributes_of(node):
    from onnx import GraphProto, helper

    values = {a.name: as_array(helper.get_attribute_value(a)) for a in node.attribute}
    if any(isinstance(value, GraphProto) for value in values.values()):
        raise Inexpressible("runs a graph of its own")
    return {k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()}


def run(case):
    """Our results and the expected ones."""
    node, (inputs, expected) = case.model.graph.node[0], case.data_sets[0]
    attributes = attributes_of(node)
    for reason, names in UNWRITTEN.items():
        if node.op_type in names.split():
            raise Inexpressible(reason)
    if node.op_type not in OPERATORS:
        raise Inexpressible("is newer than this test")
    inputs, expected = ([as_array(x) for x in values] for values in (inputs, expected))
    if any(np.ndim(x) > 6 for x in inputs + expected):
        raise Inexpressible("has more than six axes")

    ad.tape_reset(ad.tape)
    given = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
    function = OPERATORS[node.op_type]
    facts = {"outputs": len(node.output), "opset": case.model.opset_import[0].version}
    attributes |= {k: v for k, v in facts.items() if k in inspect.signature(function).parameters}
    results = function(*(tensor(given[n]) if n else None for n in node.input), **attributes)
    results = results if isinstance(results, tuple) else (results,)
    return [results[i].numpy() for i, name in enumerate(node.output) if name], expected


@unittest.skipUnless(find_spec("onnx"), "onnx is not installed")
class NodeTests(unittest.TestCase):
    def test_all_that_can_be_expressed_pass(self):
        passed, failed, left = 0, [], defaultdict(Counter)
        for case in float_cases():
            try:
                for found, expected in zip(*run(case), strict=True):
                    self.assertEqual(found.shape, np.shape(expected))
                    np.testing.assert_allclose(found, expected, case.rtol, case.atol)
                passed += 1
            except Inexpressible as reason:
                left[str(reason)][case.model.graph.node[0].op_type] += 1
            except (AssertionError, Refusal, TypeError) as error:
                failed.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
        others = sum(ops.total() for ops in left.values())
        print(f"\nONNX: {passed} pass, {len(failed)} fail, and {others} are not expressed:")
        for reason, ops in sorted(left.items(), key=lambda item: -item[1].total()):
            print(f"{ops.total():4} {reason}: {', '.join(sorted(ops))}")
        self.assertFalse(failed, "\n".join(["", *failed]))
        self.assertGreaterEqual(passed, 750)
