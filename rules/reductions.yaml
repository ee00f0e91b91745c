# Operators that reduce or scan along some dimensions.

# ---- Plain reductions. `args` gives each dialect's names and defaults; the rest is said once.
- ops: [onnx.ReduceMax, mindspore.ReduceMax]
  args:
    onnx: x, axes = [] if noop else all, *, keepdims = 1, noop_with_empty_axes as noop = 0
    mindspore: x, axis as axes = [] if noop else all, keep_dims as keepdims = 0, skip_mode as noop = 0,
      *, cross_batch = 0
  in: {x: K R@axes}  # R: the dimensions that `axes` names; K: the kept ones
  out: K 1@axes if keepdims else K
  reduce: {R: max}
  counts: {partial_if: cross_batch}
  value: max(x, R)
  examples: ["x=4x5x6 axes=[0,-1] keepdims=1 -> 1x5x1", "x=4x5x6 axes=[1] keepdims=0 -> 4x6", "x=4x6"]
- {ops: [onnx.ReduceMin, mindspore.ReduceMin], like: onnx.ReduceMax, reduce: {R: min}, value: "min(x, R)"}
- {ops: [onnx.ReduceProd, mindspore.ReduceProd], like: onnx.ReduceMax, reduce: {R: prod}, value: "prod(x, R)"}
- {ops: [onnx.ReduceSum, mindspore.ReduceSum], like: onnx.ReduceMax, reduce: {R: sum}, linear: [x], value: "sum(x, R)"}
- {ops: [onnx.ReduceL1], like: onnx.ReduceMax, reduce: {R: sum}, value: "sum(abs(x), R)"}
- {ops: [onnx.ReduceSumSquare], like: onnx.ReduceL1, value: "sum(x * x, R)"}

- ops: [mindspore.ReduceAny]
  like: onnx.ReduceMax
  dtype: bool
  value: max(x != 0, R)
  examples: ["x=9x4:bool axes=1 -> 9:bool"]
- {ops: [mindspore.ReduceAll], like: mindspore.ReduceAny, reduce: {R: min}, value: "min(x != 0, R)"}

- ops: [onnx.ReduceMean, mindspore.ReduceMean]
  like: onnx.ReduceSum
  reduce: {R: mean}
  steps:
    # Integers are truncated once, after the whole sum. A dynamic length may be 0.
    R if not is_float(x): sum(x, R) / maximum(size(R), 1)
  value: mean(x, R)
  examples: ["x=4x5x6 axes=[0,-1] keepdims=1 -> 1x5x1", "x=4x6:int32 axes=[1] keepdims=0 -> 4:int32"]

# ---- Reductions whose local results do not combine directly.
- ops: [onnx.ReduceL2]
  like: onnx.ReduceMax
  reduce:
  steps:
    R: &norm sqrt(sum(x * 1.0 * x, R))
  value: *norm
- {ops: [onnx.ReduceLogSum], like: onnx.ReduceL2, steps: {R: "log(sum(x * 1.0, R))"}, value: }
- ops: [onnx.ReduceLogSumExp]
  like: onnx.ReduceL2
  steps:
    R: &logsumexp |
      top = max(x * 1.0, R)
      shift = select(abs(top) == inf, 0, top)
      shift + log(sum(exp(x - shift), R))
  value: *logsumexp

- ops: [onnx.GlobalMaxPool]
  in: {x: n c S}
  out: n c ones(S)
  reduce: {S: max}
  examples: ["x=2x3x4x5 -> 2x3x1x1"]
- {ops: [onnx.GlobalAveragePool], like: onnx.GlobalMaxPool, reduce: {S: mean}, linear: [x]}
- ops: [onnx.GlobalLpPool]
  like: onnx.GlobalMaxPool
  args: x, *, p = 2
  reduce:
  steps:
    S: pow(sum(pow(abs(x), p), S), 1 / p)

# ---- Where the extreme lies. The ranks agree on the value, and then on the first global position that has it.
- ops: [mindspore.ArgMaxWithValue]
  args: x, axis = 0, keep_dims as keepdims = 0
  in: {x: A s@axis B}  # A: the dimensions before `axis`; B: those after it
  out: {index: A 1 B if keepdims else A B, value: A 1 B if keepdims else A B}
  dtype: {index: int64}
  flops: A s B
  steps:
    s: &argmax |
      value = max(x, s)
      index = min(select(x < value, size(s), iota(s)), s)
  value: *argmax
  examples: ["x=4x5x6 axis=1 keepdims=0 -> 4x6:int64 4x6", "x=7x3 keepdims=1 -> 1x3:int64 1x3"]
- ops: [mindspore.ArgMinWithValue]
  like: mindspore.ArgMaxWithValue
  steps:
    s: &argmin |
      value = min(x, s)
      index = min(select(x > value, size(s), iota(s)), s)
  value: *argmin

- ops: [onnx.ArgMax]
  args: x, *, axis = 0, keepdims = 1, select_last_index as last = 0
  in: {x: A s@axis B}
  out: A 1 B if keepdims else A B
  dtype: int64
  flops: A s B
  steps:
    s: |
      loses = x < max(x, s)
      max(select(loses, -1, iota(s)), s) if last else min(select(loses, size(s), iota(s)), s)
  examples: ["x=4x5x6 axis=1 keepdims=0 -> 4x6:int64", "x=7x3:int32 last=1 -> 1x3:int64", "x=7x3:int32"]
- ops: [onnx.ArgMin]
  like: onnx.ArgMax
  steps:
    s: |
      loses = x > min(x, s)
      max(select(loses, -1, iota(s)), s) if last else min(select(loses, size(s), iota(s)), s)

- ops: [onnx.TopK]
  args: x, k, *, axis = -1, sorted = 1
  in: {x: A s@axis B}
  sizes: {k: n}
  out: {values: A n B, indices: A n B}
  dtype: {indices: int64}
  whole: [s, n]
  passes: [largest]
  flops: A s B
  steps:
    s if sorted: |  # each shard's best are the candidates, in order of position, so ties fall as in the whole
      require(size(n) > 0 and shortest(s) >= size(n))
      best, at = call()
      values, winners = call(x = collect(best, n, s))
      indices = take(collect(at + start(s), n, s), winners, s)
  examples: ["x=4x20 k=[3] -> 4x3 4x3:int64", "x=12x3:int32 k=[2] axis=0 largest=0 -> 2x3:int32 2x3:int64"]

- ops: [onnx.CumSum]
  args: x, axis, *, exclusive = 0, reverse = 0
  in: {x: A s@axis B}
  out: A s B
  whole: [s]
  linear: [x]
  steps:
    s: call() + (after(x, s) if reverse else before(x, s))
  examples: ["x=4x9 axis=1 -> 4x9", "x=4x9 axis=1 exclusive=1 reverse=1 -> 4x9"]
- {ops: [onnx.CumProd], like: onnx.CumSum, linear: [], steps: }

# ==== PyTorch's and MindSpore's. `into` is the tensor that an `out` overload writes.
- ops: [aten.amax.default, aten.amax.out, aten.max.default, mindspore.Max]
  args: x, into?, *, dim as axes = all, keepdim = 0, dtype as to?
  covers: x.rank > 0 or not given(axes)
  in: {x: K R@axes, into: K 1@axes if keepdim else K}
  out: K 1@axes if keepdim else K
  dtype: into if into else to
  reduce: {R: max}
  examples: ["x=4x6", "x=4x5x6 axes=[0,-1] keepdim=1", "x=4x6:int32 axes=[1]", "x=4x5x6 axes=[1] into=4x6"]
- {ops: [aten.amin.default, aten.amin.out, aten.min.default], like: aten.amax.default, reduce: {R: min}}
- ops: [aten.sum.default, aten.sum.dim_IntList, mindspore.SumExt]
  like: aten.amax.default
  dtype: into if into else to if to else x if floated(x) == x.dtype else int64
  reduce: {R: sum}
  linear: [x]
  examples: ["x=4x6", "x=4x5x6 axes=[0,-1] keepdim=1", "x=4x6:bool axes=[1]", "x=4x6 to=float64"]
- ops: [aten.prod.default, aten.prod.dim_int, aten.prod.int_out]
  like: aten.sum.default
  reduce: {R: prod}
  linear: []
  examples: ["x=4x3", "x=4x5x6 axes=1 keepdim=1", "x=4x6:int32 axes=1", "x=4x5x6 axes=1 into=4x6"]
- ops: [aten.mean.default, aten.mean.dim, aten.mean.out, mindspore.MeanExt]
  like: aten.amax.default
  reduce: {R: mean}
  linear: [x]
- ops: [aten.any.default, aten.any.dim, aten.any.dims, aten.any.out]
  like: aten.amax.default
  covers: not given(axes) or x.rank > 0 and axes != all  # here an empty list means no dimension
  dtype: into if into else uint8 if x.dtype == uint8 else bool
  examples: ["x=4x3:bool", "x=9x3:bool axes=1 keepdim=1", "x=9x3:bool axes=[1]", "x=9x3:bool axes=1 into=9:bool"]
- {ops: [aten.all.default, aten.all.dim, aten.all.dims], like: aten.any.default, reduce: {R: min}}
- ops: [aten.equal.default]
  covers: a.rank == b.rank and min(a.shape == b.shape)
  in: {a: X, b: X}
  out: scalar
  dtype: bool
  reduce: {X: min}
  examples: ["a=4:int32=[1,2,3,4] b=4:int32=[1,2,0,4]", "a=4x6=1 b=4x6=1"]
- {ops: [mindspore.L2Loss], in: {x: X}, out: scalar, reduce: {X: sum}, examples: ["x=4x6"]}
- ops: [mindspore.SquareSumAll]
  in: {a: X, b: X}
  out: {a_total: scalar, b_total: scalar}
  reduce: {X: sum}
  examples: ["a=4x6 b=4x6"]

- ops: [aten.logsumexp.default]
  like: aten.amax.default
  dtype: floated(x)
  reduce:
  steps:
    R: |
      top = max(x * 1.0, R)
      shift = select(abs(top) == inf, 0, top)
      shift + log(sum(exp(x - shift), R))
- ops: [aten.linalg_vector_norm.default]
  like: aten.amax.default
  args: x, into?, *, ord = 2, dim as axes = all, keepdim = 0, dtype as to?
  dtype: real_type(to if to else x)
  reduce:
  steps:
    R if is_float(x) and ord > 0: max(abs(x), R) if ord == inf else pow(sum(pow(abs(x), ord), R), 1 / ord)
  examples: ["x=4x6", "x=4x5x6 axes=[0,-1] keepdim=1 ord=1", "x=4x6 axes=[1] ord=inf", "x=4x6 axes=[1] ord=-1"]
- ops: [aten.var.correction, aten.var.correction_out, aten.var.dim]
  like: aten.amax.default
  args: x, into?, *, dim as axes = all, unbiased = 1, correction = unbiased, keepdim = 0
  dtype: into if into else real_type(x)
  reduce:
  steps:
    R if is_float(x): |
      centred = x - mean(x, R)
      sum(centred * centred, R) / maximum(size(R) - correction, 0)
  examples: ["x=4x6", "x=4x5x6 axes=[0,-1] keepdim=1 correction=0", "x=4x6 axes=[1] unbiased=0",
             "x=4x6 axes=[1] into=4"]
- ops: [aten.std.correction, aten.std.correction_out, aten.std.dim]
  like: aten.var.correction
  steps:
    R if is_float(x): |
      centred = x - mean(x, R)
      sqrt(sum(centred * centred, R) / maximum(size(R) - correction, 0))

# ---- Where the extreme lies
- ops: [aten.max.dim, mindspore.MaxDim]
  like: mindspore.ArgMaxWithValue
  args: x, *, dim as axis, keepdim as keepdims = 0 -> value, index
  covers: x.rank > 0
- ops: [aten.min.dim]
  like: mindspore.ArgMinWithValue
  args: x, *, dim as axis, keepdim as keepdims = 0 -> value, index
  covers: x.rank > 0
- ops: [aten.argmax.default, mindspore.Argmax]
  like: onnx.ArgMax
  args:
    aten: x, *, dim as axis = 0, keepdim as keepdims = 0, last == 0, output_type == int64
    mindspore: x, *, axis = -1, last == 0, output_type = int32
  covers: x.rank == 1 or x.rank > 1 and (given(axis) or axis < 0)
  dtype: output_type
  examples: ["x=4x5x6 axis=1", "x=7x3 axis=0 keepdims=1", "x=7"]
- ops: [aten.argmin.default, mindspore.Argmin]
  like: aten.argmax.default
  steps:
    s: min(select(x > min(x, s), size(s), iota(s)), s)

- ops: [aten.topk.default, mindspore.TopkExt]
  like: onnx.TopK
  args: x, *, k, dim as axis = -1, sorted = 1
  covers: x.rank > 0
  passes: [largest]
  whole: [s, n]
  examples: ["x=4x20 k=3 -> 4x3 4x3:int64", "x=12x4 k=2 axis=0 largest=0"]
- ops: [mindspore.TopK]
  like: onnx.TopK
  args: x, k, *, axis == -1, sorted = 1
  dtype: {indices: int32}
  examples: ["x=4x20 k=3 -> 4x3 4x3:int32"]
- ops: [mindspore.MoeGatingTopKSoftmax]  # its third output numbers the rows of the whole
  args: x, *, k = 1
  in: {x: n e}
  sizes: {k: t}
  out: {gates: n t, experts: n t, rows: n t}
  dtype: {experts: int32, rows: int32}
  whole: [t]
  steps:
    n: |
      gates, experts, unused = call()
      rows = iota(t) * size(n) + iota(n)
  examples: ["x=6x8 k=2"]

# ---- Scans and sorts
- ops: [aten.sort.default, aten.sort.stable, mindspore.SortExt]
  args: x, *, dim as axis = -1
  covers: x.rank > 0
  in: {x: A s@axis B}
  out: {values: A s B, indices: A s B}
  dtype: {indices: int64}
  whole: [s]
  passes: [descending, stable]
  examples: ["x=4x5x6 axis=1", "x=4x6 descending=1 stable=1"]
- {ops: [mindspore.Sort], like: aten.sort.default, args: "x, *, axis = -1", dtype: {indices: int32}}
- ops: [aten.argsort.default]
  like: aten.sort.default
  args: x, *, dim as axis = -1 -> indices
- ops: [aten.cummax.default, aten.cummin.default, mindspore.Cummax]
  like: aten.sort.default
  args: {aten: "x, *, dim as axis", mindspore: "x, *, axis"}
- {ops: [mindspore.Cummin], like: mindspore.Cummax, dtype: {indices: int32}}
- {ops: [mindspore.CumSum], like: onnx.CumSum}
- {ops: [mindspore.CumProd], like: onnx.CumProd}
- ops: [aten.cumsum.default, mindspore.CumsumExt]
  like: onnx.CumSum
  args: x, *, dim as axis, dtype as to = x.dtype if floated(x) == x.dtype else int64
  covers: x.rank > 0
  dtype: to
  steps:
    s: call() + before(cast(x, to), s)
  examples: ["x=4x9 axis=1", "x=4x9:bool axis=-1", "x=9=0..4 axis=0 to=int32"]
- {ops: [aten.cumprod.default], like: aten.cumsum.default, linear: [], steps: }
- ops: [aten.diff.default]
  args: x, before?, after?, *, n = 1, dim as axis = -1
  let:
    length: maximum(x.shape[axis] + (before.shape[axis] if before else 0) + (after.shape[axis] if after else 0) - n, 0)
  covers: n > 0
  in: {x: A s@axis B, before: A p@axis B, after: A q@axis B}
  sizes: {length: t}
  out: A t B
  dtype: promoted(x, before, after)
  linear: [x and before and after]
  examples: ["x=4x9 before=4x1 -> 4x9", "x=7x4 n=2 axis=0 -> 5x4"]
