"""`calibrate --torch`"""

import json

import torch
from harness import shardwright
from nets import Net, planned
from shardwright.__main__ import main


def test_a_device_is_measured_and_its_file_is_planned_for(tmp_path):
    cluster = tmp_path / "here.yaml"
    measured = json.loads(shardwright("calibrate", "--torch", "cpu", "--seconds", 0, "-o", cluster, "--json"))
    sustained = measured["device"]["sustained"]
    assert 1e8 < measured["device"]["flops"] < 1e14
    assert 0 < sustained["products"] <= 1 and 0 < sustained["attention"] <= 1
    assert max(sustained["dtypes"].values()) == 1 and "# Not measured: links" in cluster.read_text()

    module = Net(lambda net, x: net.layer(x), layer=torch.nn.Linear(6, 8))
    assert planned(module, torch.ones(4, 6), "a=1", cluster=cluster).seconds > 0.99 * measured["runtime"]["launch"]


def test_a_device_that_is_not_there_is_refused(capsys):
    assert main(["calibrate", "--torch=cuda:99"]) == 2
    assert "this PyTorch can measure cpu" in capsys.readouterr().err
