"""ONNX's own cases, through its backend test runner."""

import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
from support import assert_close

import opdock
import opdock.backend

# Cases that run and do not pass, with how many there are of each.
DIFFERENCES = {
    "test_bernoulli_": 3,  # They expect NumPy's random numbers.
    "test_attention_4d_causal_fp16_expanded": 1,  # It rounds every step to f16, and we do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": 1,  # Overhang.
    "test_dft_inverse_": 2,  # Where the answer is 0, they expect an f32 transform's noise.
    "test_loop16_seq_none": 1,  # The runner cannot compare a sequence that has a scalar.
    "test_optional_has_element_empty_optional_input": 1,  # It feeds None, which is refused.
    "test_maxunpool_export_4d": 1,  # Its four spatial axes are refused as invalid.
}


def test_cases_pass_or_are_refused_but_for_the_known_differences(capsys):
    """`real` cases are left out, since they download their models."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = onnx.backend.test.BackendTest(opdock.backend).test_cases
        passed, refused, wrong = [], [], {}
        for group, cases in groups.items():
            for name in unittest.TestLoader().getTestCaseNames(cases):
                if "Real" in group or not name.endswith("_cpu"):
                    continue
                try:
                    cases(name).debug()
                    passed.append(name)
                except opdock.Unsupported:
                    refused.append(name)
                except Exception as error:
                    wrong[name] = f"{type(error).__name__}: {error}"[:600]
    with capsys.disabled():
        print(f"\nonnx {onnx.__version__}: {len(passed)} cases pass, {len(refused)} are refused")
    unknown = [f"{n}: {why}" for n, why in wrong.items() if not n.startswith(tuple(DIFFERENCES))]
    assert not unknown, "\n".join(unknown)
    assert len(wrong) == sum(DIFFERENCES.values())
    assert len(passed) >= 1902


def test_run_node():
    node, x = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"]), np.float32([-1, 5])
    outputs = opdock.backend.run_node(node, [x, np.float32(2)], opset_version=13)
    assert_close(outputs["y"], np.float32([-1, 2]))
    assert opdock.backend.supports_device("CPU") and not opdock.backend.supports_device("CUDA")
