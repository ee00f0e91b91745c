"""Networks of MindSpore's common layers. As a script, it exports those that tests/hosts/mindir keeps."""

import sys

import mindspore
import numpy as np
from mindspore import Parameter, Tensor, mint, nn, ops

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


class Each(nn.Cell):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.CellList(list(layers))

    def construct(self, x):
        results = ()
        for layer in self.layers:
            results += (layer(x),)
        return results


class Indexing(nn.Cell):
    def construct(self, x):
        left, right = ops.split(x, 8, -1)
        top, bottom = x.chunk(2, 1)
        return (
            (x[:, 0], x[..., :8], x[:, None, 1:3], x[:, -1, ::2], x[:, ::-1], ops.slice(x, (0, 1, 0), (4, 2, 16))),
            (ops.cat((-right, left), -1), ops.stack((top, bottom), 1), ops.unstack(x, 1)[1], ops.flip(x, (1,))),
            (x.tile((1, 2, 1)), x[:, :1].broadcast_to((4, 3, 16)), ops.tril(x), ops.pad(x, (1, 1)), x),
        )


class Arithmetic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.gain = Parameter(floats(16, 16), name="weight"), Parameter(floats(16), name="gain")
        self.table = Tensor(floats(8, 16))

    def construct(self, x):
        return (
            (x * ops.rsqrt(x.pow(2).mean(-1, True) + 1e-6) * self.gain, 1 - x / 2, 2 * x, x @ self.weight),
            (ops.where(x > 0, x, self.table), x.masked_fill(x < 0, -9.0), x.clamp(-1, 1), ops.exp(x).log()),
            (x.sum(1), x.max(1), x.argmax(-1), x.var(-1), (x > 1).any(-1), ops.cumsum(x, 2), ops.topk(x, 2)),
            (x.astype(mindspore.float16), ops.L2Normalize(-1)(x), ops.dense(x, self.weight, self.gain)),
        )


class Losses(nn.Cell):
    def __init__(self):
        super().__init__()
        self.plain, self.sparse = nn.CrossEntropyLoss(), nn.SoftmaxCrossEntropyWithLogits(True, "mean")
        self.squares, self.embed = nn.MSELoss(), nn.Embedding(16, 16)

    def construct(self, x, ids):
        return self.plain(x, ids), self.sparse(x, ids), self.squares(x, self.embed(ids)), ops.one_hot(ids, 16)


class Mint(nn.Cell):
    def __init__(self):
        super().__init__()
        self.linear = mint.nn.Linear(16, 16)

    def construct(self, x):
        h = self.linear(x)
        scores = mint.softmax(mint.matmul(h, mint.permute(h, (0, 2, 1))), -1)
        return scores, mint.mean(h, -1), mint.sum(h, 1), mint.add(h, h), mint.cat((h, h), 1), mint.unsqueeze(h, 1)


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(16, 16, batch_first=True)

    def construct(self, x):
        return self.gru(x)


class Sharded(nn.Cell):
    """Its input is read under two strategies."""

    def __init__(self):
        super().__init__()
        self.up, self.down = Parameter(floats(16, 32), name="up"), Parameter(floats(32, 16), name="down")
        self.first = ops.MatMul().shard(((1, 1), (1, 2)))
        self.second = ops.MatMul().shard(((2, 2), (2, 1)), ((4, 1),))
        layout = mindspore.parallel.Layout((2, 2), ("a", "b"))
        self.add = ops.Add().shard((layout(("a", "b"), "None"), layout(("a", "b"), "None")))

    def construct(self, x):
        return self.add(self.second(ops.relu(self.first(x, self.up)), self.down), x)


class Dynamic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(16, 16)

    def construct(self, x):
        return self.dense(x)[:, :2].reshape(x.shape[0] * 2, -1)


class Branch(nn.Cell):
    def construct(self, x):
        return x + 1 if x.sum() > 0 else x * 2


class Accumulate(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = Parameter(floats(4, 16), name="total")

    def construct(self, x):
        ops.assign_add(self.total, x)
        return x * self.total


def sequences():
    pointwise = [nn.GELU(), nn.GELU(False), nn.SiLU(), nn.LeakyReLU(), nn.ELU(), nn.HSwish(), nn.CELU(), nn.PReLU(8)]
    along = [nn.Softmax(), nn.LogSoftmax(), nn.GLU(), nn.LayerNorm((16,)), nn.BatchNorm1d(8), nn.Dropout(p=0.1)]
    return Each(*pointwise, *along, nn.Conv1d(8, 8, 3), nn.AvgPool1d(2, 2), nn.Conv1dTranspose(8, 4, 2, 2))


def images():
    return Each(
        *(nn.Conv2d(8, 8, 3, group=8), nn.Conv2d(8, 8, 3, 2, "pad", 1, has_bias=True), nn.Conv2d(8, 8, 3, 2)),
        *(nn.Conv2d(8, 8, 3, 1, "valid", dilation=2, group=2), nn.Conv2dTranspose(8, 4, 2, 2), nn.GroupNorm(4, 8)),
        *(nn.AvgPool2d(3, 2, "same"), nn.AvgPool2d(3, 2, "pad", 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.MaxPool2d(3, 2, "same"), nn.MaxPool2d(3, 2, "pad", 1), nn.Upsample(size=(16, 16)), nn.PixelShuffle(2)),
        *(nn.ZeroPad2d(1), nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1)))),
    )


NETWORKS = {
    "sequences": lambda: (sequences(), [floats(4, 8, 16)]),
    "images": lambda: (images(), [floats(4, 8, 8, 8)]),
    "indexing": lambda: (Indexing(), [floats(4, 8, 16)]),
    "arithmetic": lambda: (Arithmetic(), [floats(4, 8, 16)]),
    "losses": lambda: (Losses(), [floats(4, 16), RANDOM.integers(0, 16, 4, np.int32)]),
    "mint": lambda: (Mint(), [floats(4, 8, 16)]),
    "encoder": lambda: (nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), [floats(4, 8, 16)]),
    "recurrent": lambda: (Recurrent(), [floats(4, 2, 16)]),
    "sharded": lambda: (Sharded(), [floats(4, 16)]),
    "dynamic": lambda: (Dynamic(), [Tensor(shape=[None, 8, 16], dtype=mindspore.float32)]),
    "branch": lambda: (Branch(), [floats(4, 16)]),
    "accumulate": lambda: (Accumulate(), [floats(4, 16)]),
}


def network(name):
    """With weights that are all different, and its inputs."""
    mindspore.set_device("CPU")
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    cell, inputs = NETWORKS[name]()
    for weight in cell.get_parameters():
        weight.set_data(Tensor(0.1 * floats(*weight.shape) + weight.name.endswith(("gamma", "variance"))))
    return cell.set_train(False), inputs


def export(name, folder):
    cell, inputs = network(name)
    tensors = [each if isinstance(each, Tensor) else Tensor(each) for each in inputs]
    mindspore.export(cell, *tensors, file_name=f"{folder}/{name}", file_format="MINDIR")
    return cell, inputs


if __name__ == "__main__":
    for kept in ("accumulate", "branch", "dynamic", "encoder", "sharded"):
        export(kept, sys.argv[1])
