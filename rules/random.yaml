# ONNX's random operators run whole: a shard cannot draw the numbers that the whole would. The ranks agree since they
# share a seed, which the writer adds where the model has none.

- ops: [onnx.Bernoulli, onnx.RandomNormalLike, onnx.RandomUniformLike]
  args: x, *, seed?, dtype as to?
  in: {x: X}
  out: X
  dtype: to
  whole: [X]
  passes: [high, low, mean, scale]
  examples: ["x=4x6=0..1 seed=1.0 -> 4x6"]
- ops: [onnx.RandomNormal, onnx.RandomUniform]
  like: onnx.Bernoulli
  args: "*, shape, seed?, dtype as to = float32"
  in:
  sizes: {shape: X}
  examples: ["shape=[4,6] seed=1.0 -> 4x6"]
- ops: [onnx.Multinomial]
  like: onnx.Bernoulli
  args: x, *, sample_size = 1, seed?, dtype as to = int32
  in: {x: b c}
  sizes: {sample_size: n}
  out: b n
  whole: [b, n]
  examples: ["x=4x6 sample_size=3 seed=1.0 -> 4x3:int32"]

# PyTorch's and MindSpore's are split. `random` numbers the shards, and the host gives each number its own stream.
- ops: [aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli_.float, aten.normal_.default,
        aten.normal_functional.default, aten.rand_like.default, aten.randint_like.default, aten.randint_like.low_dtype,
        aten.randn_like.default]
  args: x, *, dtype as to?
  in: {x: X}
  out: X
  dtype: to
  random: 1
  passes: [device, high, layout, low, mean, memory_format, p, pin_memory, std]
  examples: ["x=4x6=0..1", "x=4x6 p=0.5", "x=4x6 high=9", "x=4x6 low=2 high=9 to=int64"]
- ops: [aten.uniform.default, aten.uniform_.default]
  in: {x: X}
  out: X
  random: 1
  passes: [from, to]
  examples: ["x=4x6", "x=4x6 from=0.5 to=1.5"]
- ops: [aten.randint_like.low_dtype_out]
  like: aten.rand_like.default
  args: x, into
  in: {x: X, into: X}
  dtype: into
  examples: ["x=4x6 into=4x6 low=2 high=9"]
- ops: [aten.rand.default, aten.randn.default, mindspore.StandardNormal, mindspore.UniformReal]
  like: aten.rand_like.default
  args: {aten: "*, size as shape, dtype as to = float32", mindspore: "shape, *, seed?, seed2?, to == float32"}
  in:
  sizes: {shape: X}
  examples: ["shape=[4,6]"]

- ops: [aten.dropout.default, aten.dropout_.default, aten.native_dropout.default]
  args: {aten.native_dropout: "x, *, p, train = 1", aten: "x, *, p, train -> y"}
  in: {x: X}
  out: {y: X, mask: X}
  dtype: {mask: bool}
  random: train and p > 0
  linear: [x if not train or p == 0]
  saves: []
  keeps_mask: train and p > 0
  examples: ["x=4x6 p=0.5 train=1", "x=4x6 p=0.5 train=0"]
- ops: [mindspore.Dropout]  # as on the CPU; Ascend packs the mask into bits
  args: x, *, keep_prob = 0.5
  in: {x: X}
  out: {y: X, mask: X}
  random: keep_prob < 1
  passes: [Seed0, Seed1]
  saves: []
  keeps_mask: keep_prob < 1
  examples: ["x=4x6"]
