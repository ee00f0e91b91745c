"""Plans a small transformer for two devices, and writes its programs, its strategy checkpoint and a test input.

usage: python plan_transformer.py FOLDER
       shardwright run FOLDER/programs --inputs FOLDER/inputs.npz --check FOLDER/transformer.mindir
"""

import sys
from pathlib import Path

import mindspore
import numpy as np
import shardwright.mindspore
from mindspore import Tensor, nn, ops

VOCABULARY, WIDTH, HEADS = 64, 32, 4


class Transformer(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm((WIDTH,)), nn.LayerNorm((WIDTH,))
        self.q, self.k, self.v, self.out = (nn.Dense(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Dense(WIDTH, 4 * WIDTH), nn.Dense(4 * WIDTH, WIDTH)

    def heads(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], HEADS, -1).transpose(0, 2, 1, 3)

    def construct(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        h = self.norm1(x)
        q, k, v = self.heads(self.q(h)), self.heads(self.k(h)), self.heads(self.v(h))
        scores = ops.softmax(ops.BatchMatMul(transpose_b=True)(q, k) * (WIDTH // HEADS) ** -0.5, -1)
        x = x + self.out(ops.BatchMatMul()(scores, v).transpose(0, 2, 1, 3).reshape(x.shape))
        x = x + self.down(ops.GeLU()(self.up(self.norm2(x))))
        return x[:, 1:]


def main(folder: Path) -> None:
    mindspore.set_device("CPU")
    mindspore.set_seed(0)
    network = Transformer().set_train(False)
    tokens = np.random.default_rng(0).integers(0, VOCABULARY, (4, 16), np.int32)

    pins = {"[qkv].weight": "[tp, _]", "out.weight": "[_, tp]", "up.weight": "[tp, _]", "down.weight": "[_, tp]"}
    pins |= {"down.BiasAdd*": "[tp, _]", "output": "[_, _, tp]"}
    plan = shardwright.mindspore.plan(
        network, [tokens], {"tp": 2}, pins=pins, cluster="ascend910b", expressible=shardwright.mindspore.FOR_SHARD
    )
    print(plan)
    for scope, strategy in shardwright.mindspore.strategies(plan).items():
        if "MatMul" in scope:
            print(f"{scope}: shard({strategy})")

    plan.emit(folder / "programs")
    shardwright.mindspore.write_checkpoint(plan, folder / "strategy.json", keep="strategies")
    mindspore.export(network, Tensor(tokens), file_name=str(folder / "transformer"), file_format="MINDIR")
    np.savez(folder / "inputs.npz", tokens=tokens)
    np.savez(folder / "expected.npz", output=network(Tensor(tokens)).asnumpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
