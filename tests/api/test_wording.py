"""A refusal names a setting as its reader gives it: a flag on the command line, and a key through C or Python."""

import pytest
import shardwright
from harness import Refused, parse
from networks import perceptron, plan, saved


@pytest.fixture
def model(tmp_path):
    return saved(perceptron(8, 16, 2), tmp_path / "model.onnx")


def refusal_of(call, *arguments, **keywords):
    with pytest.raises(shardwright.Refusal) as raised:
        call(*arguments, **keywords)
    return str(raised.value)


def test_a_missing_dimension(tmp_path):
    model = saved(parse("g (float[batch] x) => (float[batch] y) { y = Relu(x) }"), tmp_path / "model.onnx")
    with pytest.raises(Refused, match="--dim batch"):
        plan(model, "--mesh", "a=2")
    message = refusal_of(shardwright.plan, model, "a=2")
    assert "`dims` batch" in message
    assert " --" not in message


def test_a_plan_for_another_model(model, tmp_path):
    plan(saved(perceptron(8, 8, 1), tmp_path / "other.onnx"), "--mesh", "a=2", "-o", tmp_path / "plan.json")
    assert "`pin_files` (`pins` in Python)" in refusal_of(shardwright.load_plan, tmp_path / "plan.json", model)


def test_what_the_caller_wrote_is_quoted_as_it_is(model):
    message = refusal_of(shardwright.plan, model, "a=2", train=True, frozen="--nothing")
    assert message.endswith("`frozen`: '--nothing' matches no tensor")
